# What the ready-made checks ask of a machine, in plain sh. It only reads: it starts no service and wakes no disk.
#
# cfg.Probe sends it, after lines that set these variables, and reads what it prints.
#   parts           the functions probe_NAME to run
#   names           the units or containers that the user named, one a line
#   scope           --user, for the user's own units
#   refused         the questions that sudo refused a short while ago, and would only log again
#   plumbing        the types of filesystem that hold nothing of the user's
#   known_packages  the stamp of the packages as last seen
#   count_updates   set when that is due
#   seconds         the time limit of one command
#   df_seconds      how long df may take before each mount is asked by itself
#
# All parts run side by side, so one that hangs costs only itself. A part that the machine lacks prints nothing.
# Each line is one write, of three fields with tabs between: @began, @out, @err or @status; the question; the text.

PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin:/usr/local/bin:/opt/homebrew/bin:/opt/local/bin:/snap/bin
PATH=$PATH:/run/wrappers/bin:/run/current-system/sw/bin
for folder in /share/*/.qpkg/container-station/bin; do PATH=$PATH:$folder; done
export LC_ALL=C PATH ZFS_MODULE_LOADING=no ZFS_MODULE_TIMEOUT=0

logs_max=20
newline='
'

have() { command -v "$1" >/dev/null 2>&1; }

is_among() { case " $2 " in *" $1 "*) ;; *) return 1 ;; esac; }

fail() {
  echo "$1" >&2
  return 1
}

# Asking

# send KIND TEXT. Its caller is a subshell, since it changes how words are split.
send() {
  set -f
  IFS=$newline
  for line in $2; do printf '@%s\t%s\t%.2000s\n' "$1" "$question" "$line" >&4; done
}

# ask QUESTION COMMAND... sends the command's output and its errors apart, and leaves the output in $output.
ask() {
  question=$1
  shift
  printf '@began\t%s\t\n' "$question" >&4
  output=$(
    exec 3>&1
    errors=$(
      exec 2>&1 >&3 3>&- 4>&-
      "$@"
    )
    status=$?
    send err "$errors"
    exit $status
  )
  status=$?
  (send out "$output")
  printf '@status\t%s\t%s\n' "$question" $status >&4
  return $status
}

# limited COMMAND... is the last thing that its shell does. macOS and many routers have no timeout.
limited() {
  [ -z "$has_timeout" ] || exec timeout $seconds "$@"
  exec 5<&0
  "$@" <&5 &
  job=$!
  (
    exec >/dev/null 2>&1 4>&-
    while sleep 1 && kill -0 $job; do
      seconds=$((seconds - 1))
      [ $seconds -gt 0 ] || kill $job
    done
  ) &
  wait $job
}

# as_root QUESTION PROGRAM ARG... The program is named in full, since sudo has a PATH of its own.
as_root() {
  errand=$1 program=$(command -v "$2")
  shift 2
  if [ "$user_id" = 0 ]; then
    limited "$program" "$@"
  elif have sudo && ! is_among "$errand" "$refused"; then
    limited sudo -n "$program" "$@"
  else
    fail "sudo: not allowed"
  fi
}

# Each line of each file that can be read, after its name and a colon.
files() {
  grep -s '' /dev/null "$@"
  return 0
}

# each LINES FUNCTION calls the function with the words of each line, side by side.
each() {
  set -f
  IFS=$newline
  for row in $1; do
    unset IFS
    $2 $row &
  done
  wait
}

# The system

probe_system() {
  if [ -e /proc/sys/kernel/osrelease ]; then
    ask system files /proc/sys/kernel/osrelease /proc/sys/kernel/random/boot_id /proc/uptime /proc/loadavg \
      /proc/stat /proc/meminfo /proc/vmstat /proc/spl/kstat/zfs/arcstats /sys/fs/cgroup/memory.events \
      /proc/mounts /proc/self/mountinfo /proc/partitions /sys/block/sd*/removable
  else
    ask system limited sysctl -i kern.ostype kern.osrelease kern.boottime hw.ncpu vm.loadavg vm.stats.vm \
      kstat.zfs.misc.arcstats.size kstat.zfs.misc.arcstats.c_min kern.memorystatus_level dev.cpu hw.acpi.thermal
  fi
  ask links ls -l /sys/block/ /dev/disk/by-id/
  ask signs signs
}

# The files that tell what kind of machine this is, or what it is doing, and where the programs for sudo are.
signs() {
  for file in /etc/synoinfo.conf /etc/config/uLinux.conf /run/reboot-required \
    /var/run/reboot-required /run/reboot-needed; do
    [ ! -e $file ] || echo $file
  done
  if [ -e /run/booted-system/kernel ] && ! [ /run/booted-system/kernel -ef /run/current-system/kernel ]; then
    echo /run/reboot-required
  fi
  # vzdump leaves its file behind after a job with errors. The process id in it is in hex.
  IFS=: read -r _ _ process _ 2>/dev/null </run/vzdump.pid
  [ -n "$process" ] && [ -d "/proc/$(printf %d "0x$process")" ] && echo vzdump
  for program in smartctl dmsetup podman qm pct; do command -v $program; done
  return 0
}

probe_temperature() {
  set --
  for chip in /sys/class/hwmon/*; do
    # Asking a disk for its temperature can keep it from sleeping.
    read -r name 2>/dev/null <"$chip/name" && [ "$name" != drivetemp ] || continue
    set -- "$@" "$chip/name" "$chip"/temp*_input "$chip"/temp*_crit "$chip"/temp*_label "$chip/in0_lcrit_alarm"
  done
  ask temperature files "$@" /sys/class/thermal/thermal_zone*/temp /sys/class/thermal/thermal_zone*/type
}

# Mounts

# The places in fstab that are mounted at each boot. Its options may hold a password, so they stay here.
fstab() {
  while read -r source place _ options _; do
    case $source,$options, in \#* | *,noauto,* | *,x-systemd.automount,*) ;; *) printf '%s\n' "$place" ;; esac
  done </etc/fstab
}

# Each mount point, written as /proc/mounts writes it. An automount point would be mounted by the question.
places() {
  if [ -e /proc/mounts ]; then
    while read -r _ place type _; do
      is_among "$type" "$plumbing" || printf '%s\n' "$place"
    done </proc/mounts
  else
    mount | sed -n '/(autofs/d; s/\\/\\134/g; s/.* on \(\/.*\) (.*/\1/p' | sed 's/ /\\040/g'
  fi
}

one_mount() {
  place=$1
  case $place in *\\*) place=$(printf "$(printf '%s\n' "$place" | sed 's/%/%%/g')") ;; esac
  ask "space $1" limited df -P "$place" && ask "inodes $1" limited df -Pi "$place"
}

probe_mounts() {
  [ -e /proc/mounts ] || ask mount limited mount
  ask fstab fstab
  ask ext4 files /sys/fs/ext4/*/errors_count /sys/block/dm-*/dm/name &
  # df prints nothing until every mount has answered, and may be past killing, so it is not waited for.
  {
    ask space limited df -P
    [ -z "$output" ] || ask inodes limited df -Pi
    [ -z "$output" ] && [ $status -ge 124 ] || echo answered
  } | {
    [ -n "$(seconds=$df_seconds && limited cat)" ] || each "$(places)" one_mount
  }
  wait
}

# Storage

one_pool() {
  [ "$2" != SUSPENDED ] || return 0 # whatever asks more of it may hang until it is mended
  ask "pool $1" limited zpool status "$1" &
  ! have zfs || ask "room $1" limited zfs list -Hp -o name,used,avail "$1"
  wait
}

probe_pools() {
  have zpool || return 0
  ! have kldstat || kldstat -q -m zfs || return 0 # FreeBSD's zpool would load the module
  ask pool-states files /proc/spl/kstat/zfs/*/state # these answer even while zpool hangs
  ask pools limited zpool list -H -o name,health,capacity && each "$output" one_pool
}

probe_md() { ask md files /proc/mdstat; }

probe_btrfs() {
  ask btrfs files /sys/fs/btrfs/*/devinfo/*/missing /sys/fs/btrfs/*/devinfo/*/error_stats /sys/fs/btrfs/*/label
}

# lvs would read, and so wake, each disk of LVM's. dmsetup asks only the kernel.
probe_thin() {
  for file in /sys/block/dm-*/dm/name; do
    read -r name 2>/dev/null <"$file" || continue
    case $name in *_tdata)
      ask thin as_root thin dmsetup status --target thin-pool --noflush
      return
      ;;
    esac
  done
}

smart_report() {
  ask "smart $device $1" as_root smart smartctl --json -n standby -i -H -A -l selftest $2 -d "$1" "$device"
}

# The scan calls a SATA disk scsi. smartctl's own way to tell them apart, -d auto, can wake the disk.
one_disk() {
  device=$1 vendor=
  case $device in /dev/*) ;; *) return 0 ;; esac
  if [ "$3" != scsi ]; then
    smart_report "$3"
    return
  fi
  read -r vendor 2>/dev/null <"/sys/block/${device#/dev/}/device/vendor"
  if [ "${vendor:-ATA}" = ATA ]; then
    smart_report sat
    [ "$vendor" != ATA ] && [ $status = 2 ] || return 0
    case $output in *" mode, exit("*) return 0 ;; esac
  fi
  smart_report scsi "-l error"
}

probe_smart() {
  have smartctl || return 0
  ask smart as_root smart smartctl --scan && each "$output" one_disk
}

# Units, containers and guests

unit_log() {
  case $1 in ● | \*) shift ;; esac
  ask "log units $1" limited journalctl $scope "--unit=$1" --lines=15 --output=cat --no-pager --quiet
}

probe_units() {
  have systemctl || return 0
  (
    ask restarts limited systemctl $scope show --property=Id,NRestarts,RestartUSec,Result -- '*.service' &&
      each "$(printf '%s\n' "$output" | restarted | head -n $logs_max)" unit_log
  ) &
  if [ -n "$names" ]; then
    (set -f && ask states limited systemctl $scope show --property=ActiveState -- $names) &
  fi
  ask units limited systemctl $scope list-units --state=failed --state=auto-restart --plain --no-legend --full &&
    [ -n "$output" ] && each "$(printf '%s\n' "$output" | head -n $logs_max)" unit_log
  wait
}

# The units that have been started again three times or more. systemctl prints NRestarts before Id.
restarted() {
  awk -F= '$1 == "NRestarts" { count = $2 } $1 == "Id" && count >= 3 { print $2 }'
}

engine() {
  if [ "$engine" = podman-root ]; then as_root podman-root podman "$@"; else limited "$engine" "$@"; fi
}

# A container's log is on both of its outputs.
engine_log() { engine logs --tail 5 -- "$1" 2>&1; }

container_log() { ask "log $engine $1" engine_log "$1"; }

# For each running container, its image and ports, and the labels that Traefik and Caddy read. Others may hold secrets.
sites() {
  (engine ps --format 'container {{.Names}} {{.Image}} {{.Ports}}') || return
  engine inspect --type container \
    --format '{{range $key, $value := .Config.Labels}}label {{$.Name}} {{$key}}={{$value}}{{println}}{{end}}' \
    $(printf '%s\n' "$listing" | cut -d ' ' -f 1) | grep -E '^label [^ ]+ (traefik\.|caddy)' | grep -vi 'auth[^=]*='
  return 0
}

containers() {
  engine=$1
  ask "$engine" engine ps --all --format '{{.Names}} {{.Status}}' && [ -n "$output" ] || return 0
  listing=$output
  if is_among sites "$parts"; then
    ask "sites $engine" sites
    return
  fi
  ask "images $engine" engine inspect --type container --format '{{.Name}} {{.Config.Image}} {{.Image}}' \
    $(printf '%s\n' "$listing" | cut -d ' ' -f 1) &
  each "$({
    printf '%s\n' "$listing" | grep -E 'unhealthy|starting|Dead|Exited' | grep -Ev 'Exited \((0|143)\)'
    printf '%s\n' "$listing" | grep -E ' Up .*(second|minute)|Exited \((0|143)\) .*(second|minute)'
  } | head -n $logs_max)" container_log
}

probe_named_docker() {
  have docker || return 0
  # While only its socket listens, a question would start the daemon.
  if [ -z "$DOCKER_HOST" ] && have systemctl; then
    case $(limited systemctl is-active docker.socket docker.service 2>/dev/null) in
    "active${newline}active" | "active${newline}reloading") ;;
    "active$newline"*)
      ask docker fail "docker.service is stopped"
      return
      ;;
    esac
  fi
  containers docker
}

# The package podman-docker has a docker that only runs podman.
probe_docker() {
  have docker || return 0
  if have podman; then
    docker=$(command -v docker)
    [ "$docker" -ef "$(command -v podman)" ] && return
    head -c 1000 "$docker" | grep -q '^exec .*podman' && return
  fi
  probe_named_docker
}

probe_named_podman() {
  ! have podman || containers podman
}

# For a user who has never run it, podman would make its folders and leave a process behind.
probe_podman() {
  have podman || return 0
  if [ "$user_id" = 0 ]; then
    set -- /var/lib/containers/storage /etc/containers/storage.conf
  else
    set -- "${XDG_DATA_HOME:-$HOME/.local/share}/containers/storage" \
      "${XDG_CONFIG_HOME:-$HOME/.config}/containers/storage.conf"
  fi
  if [ -e "$1" ] || [ -e "$2" ]; then containers podman; fi
}

probe_podman_root() {
  have podman && [ "$user_id" != 0 ] && [ -d /var/lib/containers ] || return 0
  if [ -e /var/lib/containers/storage ] || [ ! -x /var/lib/containers ]; then containers podman-root; fi
}

# Without --full, qm calls a frozen VM running. An older rule in sudoers allows only the plain list.
probe_guests() {
  ! have pct || ask pct as_root pct pct list &
  ! have qm || ask qm-full as_root qm-full qm list --full || ask qm as_root qm qm list
  wait
}

# Packages

package_list() {
  if have dpkg-query; then
    limited dpkg-query -W -f '${Package} ${Version} ${db:Status-Status}\n'
  elif have rpm; then
    limited rpm -qa --qf '%{NAME} %{VERSION}-%{RELEASE}\n'
  elif have pacman; then
    limited pacman -Q
  elif have apk; then
    limited apk info -v | sed 's/-\([^-]*-r[0-9]*\)$/ \1/'
  elif have opkg; then
    limited opkg list-installed | sed 's/ - / /'
  elif have pkg-static; then
    limited pkg-static query '%n %v'
  elif [ -e /run/current-system ]; then
    echo "system $(readlink /run/current-system | cut -d- -f2-)"
  fi
}

# Each asks only the lists that the machine has already fetched.
updates() {
  if have midclt; then
    return 0 # TrueNAS is updated as a whole, and its apt refuses to run
  elif have apt-get; then
    ask updates limited apt-get -s -o Debug::NoLocking=1 -o Dir::Cache::pkgcache= \
      -o Dir::Cache::srcpkgcache= dist-upgrade
  elif have dnf; then
    ask updates limited dnf -q -C list --upgrades
  elif have pacman; then
    ask updates limited pacman -Qu
  elif have apk; then
    ask updates limited apk version -l '<'
  fi
}

probe_packages() {
  listing=$(package_list 2>/dev/null) && [ -n "$listing" ] || return 0
  stamp=$(printf '%s\n' "$listing" | cksum 2>/dev/null || printf '%s\n' "$listing" | md5sum)
  if [ "$stamp" != "$known_packages" ]; then
    ask "packages $stamp" printf '%s\n' "$listing"
    count_updates=yes
  fi
  [ -n "$count_updates" ] && is_among updates "$parts" && updates
}

main() {
  exec </dev/null 4>&1 # the script itself arrives on standard input, which no command may read
  printf '\n@began\tprobe\t\n' # a login script may have left a line unfinished
  user_id=$(id -u)
  has_timeout=$(timeout 9 echo yes 2>/dev/null)
  for part in $parts; do
    ! have "probe_$part" || "probe_$part" &
  done
  wait
  exit 0
}

main
