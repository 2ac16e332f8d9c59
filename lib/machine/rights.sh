# What anna-catalogue asks of a machine before it offers a fix, in plain sh. It only reads, and runs no fix.
#
# anna-catalogue adds lines that set $mark and the failed thing's $name, and call `consider` for each fix.
# Each answer follows a line "MARK NAME".

PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin:/usr/local/bin:/opt/homebrew/bin:/snap/bin
PATH=$PATH:/run/wrappers/bin:/run/current-system/sw/bin
sudo='sudo -n'
[ "$(id -u)" != 0 ] || sudo=
export LC_ALL=C PATH sudo

say() { printf '\n%s %s\n%s\n' "$mark" "$1" "$2"; }

# consider ID TEST NEEDS_ROOT PROGRAM [ARGUMENT...]: if the fix applies, say where its program is, and what sudo thinks.
consider() {
  fix=$1 test=$2 needs_root=$3
  shift 3
  sh -c "$test" sh "$name" >/dev/null 2>&1 && program=$(command -v "$1") || return 0
  say "program $fix" "$program"
  [ "$needs_root" = yes ] && [ -n "$sudo" ] || return 0
  shift
  # With -l, sudo runs nothing. It says yes even to what needs a password, so its rules are read as well.
  if sudo -n -l -- "$program" "$@" >/dev/null 2>&1; then say "rules $fix" "$(sudo -n -ll 2>/dev/null)"; fi
} </dev/null

introduce() {
  say uid "$(id -u)"
  say user "$(id -un)"
}
