# What anna-evidence asks of a machine about one fault, in plain sh. It only reads.
#
# Each part follows a line "MARK TITLE". Where it has to be cut, a part keeps its last lines.
# A line before this script sets $mark, $kind (see lib/subjects.toml), the thing's $name, and the $seconds of a part.

PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin:/usr/local/bin:/opt/homebrew/bin:/snap/bin
PATH=$PATH:/run/wrappers/bin:/run/current-system/sw/bin
sudo='sudo -n'
[ "$(id -u)" != 0 ] || sudo=
# For a walk through a large disk, which ends early so that what it has found is still sorted.
briefly=
! command -v timeout >/dev/null 2>&1 || briefly="timeout $((seconds * 3 / 5))"
export LC_ALL=C ZFS_MODULE_LOADING=no PATH name sudo briefly

have() { command -v "$1" >/dev/null 2>&1; }

# part TITLE SCRIPT: the script is always fixed text, and finds the thing's name in its environment.
part() {
  printf '\n%s %s\n' "$mark" "$1"
  if have timeout; then
    timeout -s KILL $seconds sh -c "exec 2>&1; $2"
  else
    sh -c "exec 2>&1; $2" &
    job=$!
    (sleep $seconds && kill -9 $job) >/dev/null 2>&1 &
    watchdog=$!
    wait $job
    set -- $?
    kill $watchdog
    (exit "$1")
  fi
  [ $? != 137 ] || printf '\n(no more answer in %s s)\n' $seconds
} 2>/dev/null

# What several kinds of fault may come from

kernel() {
  part "The kernel's latest warnings" '
    { journalctl --dmesg --priority=warning --lines=200 --output=short-iso --no-hostname --quiet || dmesg; } 2>/dev/null |
      grep -Ev "^[^ ]+ kernel: ( |[A-Z0-9]+: [0-9a-f]{4})" | tail -n 25'
}

ports() {
  part "Listening ports" '{ ss -ltnup || netstat -ln; } 2>/dev/null | tr -s " " | head -n 40'
}

storage() {
  part "Filesystems that are nearly full" '$briefly df -Pl 2>/dev/null | awk "\$5 + 0 >= 90"'
  part "In /etc/fstab, and not mounted" '
    awk "NR == FNR { mounted[\$2]; next } /^[^#]/ && \$2 ~ /^\// && !(\$2 in mounted) { print \$2, \"is not mounted\" }" \
      /proc/mounts /etc/fstab 2>/dev/null'
}

changes() {
  part "Files in /etc that changed in the past two days" '
    find /etc/ -xdev -type f -mtime -2 -exec ls -lt {} + 2>/dev/null | head -n 12'
  part "The latest changes of packages" '
    cat /var/log/dpkg.log /var/log/pacman.log /var/log/dnf.rpm.log 2>/dev/null |
      grep -E " (upgrade|install|remove)d? | (Upgrade|Installed|Erase): " | tail -n 8'
}

disks() {
  part "Disks" 'lsblk -o NAME,SIZE,STATE,RO,FSTYPE,LABEL,SERIAL | tr -s " " | head -n 60'
}

# Each kind of fault

unit() {
  export scope=$1
  part "Description" 'systemctl $scope show --property=Description --value -- "$name"'
  part "Its status" 'systemctl $scope status --full --lines=0 --no-pager -- "$name" | head -n 25'
  part "The end of its log" '
    journalctl $scope --unit="$name" --lines=50 --output=short-iso --no-hostname --no-pager | cut -c -2000'
  part "Units that have failed" 'systemctl $scope list-units --state=failed --plain --no-legend | head -n 15'
  ports
  storage
  changes
  kernel
}

container() {
  export engine="$1"
  # Asking a stopped Docker would start it, through its socket.
  if [ "$kind" = docker ] && [ "$(systemctl is-active docker.socket docker.service 2>/dev/null | xargs)" = "active inactive" ]; then
    part "Its status" 'echo "docker.service is stopped"'
    return
  fi
  # Its variables are left out, since they often hold passwords.
  part "Description" '$engine inspect --type=container --format "{{.Config.Image}}" -- "$name"'
  part "Its status" '$engine inspect --type=container --format "{{json .State}}" -- "$name" | tr , "\n" |
    grep -E "\"(Status|OOMKilled|ExitCode|Error|StartedAt|FinishedAt|Output)\"" | tail -n 25'
  part "The end of its log" '$engine logs --timestamps --tail 50 -- "$name" 2>&1 | cut -c -2000'
  part "The folders that it is given" '
    $engine inspect --type=container --format "{{range .Mounts}}{{println .Source}}{{end}}" -- "$name" |
      while read -r folder; do
        [ -n "$folder" ] && ls -ld -- "$folder" || continue
        [ ! -d "$folder" ] || [ ! -r "$folder" ] || [ -n "$(ls -A -- "$folder" | head -n 1)" ] || echo "$folder is empty"
      done'
  ports
  storage
  kernel
}

space() {
  part "Space and inodes" 'df -Ph -- "$name"; df -Pi -- "$name"'
  part "The largest files, in KiB" '
    $briefly find "$name" -xdev -type f -size +2048 -exec du -k {} + 2>/dev/null | sort -n | tail -n 12'
  part "The largest folders, in KiB" '$briefly du -xk -d 3 -- "$name" 2>/dev/null | sort -n | tail -n 12'
  part "The folders with the most files" '$briefly du -x --inodes -d 3 -- "$name" 2>/dev/null | sort -n | tail -n 6'
  part "Deleted files that are still open" '
    ls -l /proc/[0-9]*/fd/ 2>/dev/null | grep " (deleted)$" | grep -F -- "-> $name" | grep -v /memfd: | head -n 10'
  have journalctl && part "The size of the journal" 'journalctl --disk-usage --quiet'
}

# Nothing here touches the mount itself, which may hang. Its options in /etc/fstab may hold a password.
mount_point() {
  part "As it is mounted" 'grep -F -- " $name " /proc/mounts || echo "$name is not mounted"'
  part "Its line in /etc/fstab" 'awk "\$2 == ENVIRON[\"name\"] { print \$1, \$2, \$3 }" /etc/fstab'
  have systemctl && part "The log of its mount unit" '
    journalctl --unit="$(systemd-escape --path --suffix=mount -- "$name")" --lines=15 --output=short-iso --no-hostname'
  part "Processes that are stopped, or wait for a disk" 'ps -eo stat,pid,comm | grep "^[DT]" | head -n 15'
  disks
  kernel
}

memory() {
  part "Memory" 'grep -E "^(Mem|Swap[TF]|Cached|Shmem:|Slab)" /proc/meminfo; grep -s "^size " /proc/spl/kstat/zfs/arcstats'
  # Without their arguments, which may hold passwords.
  part "The largest processes: KiB, id, user and name" 'ps -eo rss,pid,user,comm | sort -n | tail -n 12'
  part "Filesystems in memory" 'df -Ph -t tmpfs 2>/dev/null | awk "\$5 + 0 >= 10"'
  part "What the kernel has killed" '
    { journalctl --dmesg --lines=3000 --output=short-iso --no-hostname --quiet || dmesg; } 2>/dev/null |
      grep -Ei "out of memory|oom-kill:" | tail -n 10'
}

pool() {
  part "Its status" 'zpool status -v -- "$name" | head -n 80'
  part "What takes its space" 'zfs list -r -o name,used,usedbysnapshots,available -s used -- "$name" | tail -n 12'
  disks
  kernel
}

array() {
  part "Arrays" 'cat /proc/mdstat'
  part "Their members" 'grep -s "" /dev/null /sys/block/md*/md/dev-*/state /sys/block/md*/md/dev-*/errors'
  disks
  kernel
}

btrfs_filesystem() {
  part "Its devices" 'cd /sys/fs/btrfs/"$name" && grep "" label devinfo/*/missing devinfo/*/error_stats'
  disks
  kernel
}

# The thing's name is a device or a serial. A disk that sleeps is not woken.
disk() {
  part "Its SMART report" '
    case $name in
      /dev/*) device=${name%% *} ;;
      *) device=$(lsblk -dnpo NAME,SERIAL | awk "\$2 == ENVIRON[\"name\"] { print \$1; exit }") ;;
    esac
    [ -z "$device" ] || $sudo smartctl -n standby -H -A -l selftest -- "$device" | tr -s " " | head -n 60'
  disks
  kernel
}

guest() {
  part "Its latest tasks" 'grep -F -- ":$name:" /var/log/pve/tasks/index | tail -n 10'
  part "What the journal says of it" '
    journalctl --lines=3000 --output=short-iso --no-hostname --quiet | grep -w -- "$name" | tail -n 20'
  storage
  memory
}

# This runs on Anna's own machine, and the name is an address.
route() {
  have ip && part "The way there" 'ip route get "$name"; ip neighbour show to "$name"'
  have ping && part "Ping" 'ping -c 2 -W 2 -- "$name" | tail -n 4'
}

main() {
  part "The machine's time" 'date; uptime'
  case $kind in
    unit | daemon) unit --system ;;
    user-unit) unit --user ;;
    docker | podman) container "$kind" ;;
    root-podman) container "$sudo podman" ;;
    space) space ;;
    mount) mount_point ;;
    memory) memory ;;
    pool) pool ;;
    array) array ;;
    btrfs) btrfs_filesystem ;;
    disk) disk ;;
    guest) guest ;;
    route) route ;;
    *) kernel ;;
  esac
  return 0
}

# The script itself arrives on standard input, which no command may read.
main </dev/null
