# What lib/checks/backup-age asks of a machine, in plain sh. It only reads. The variable path is set before it.
#
# Each line that it prints begins with a word that says what it is:
#   now TIME PATH           the machine's clock, and the path in full
#   repository FOLDER       the data folder of a restic or borg repository, which is not searched
#   file TIME SIZE NAME     each file outside those
#   small HEX NAME          the whole content of one of the newest small files
#   segment TIME HEX NAME   one of borg's newest segments, with the type and the key of its first entry
# Errors go there too, since ssh's own error output may hold a banner.

export LC_ALL=C
case $path in "~/"*) path=$HOME/${path#??} ;; esac
if stat -c %Y / >/dev/null 2>&1; then
  flag=-c time=%Y size_and_name='%s %n'
else
  flag=-f time=%m size_and_name='%z %N'
fi

hex() { od -An -v -tx1 "$@" | tr -d ' \n'; }

segments() {
  find "$1" -type f | awk -F/ '{ print $NF, $0 }' | sort -rn | head -n 200 | while read -r _ name; do
    start=$(hex -j 16 -N 33 "$name")
    printf 'segment %s %s %s\n' "$(stat $flag $time "$name")" "${start:-0}" "$name"
  done
}

main() {
  printf '\nnow %s %s\n' "$(date +%s)" "$path"
  [ -e "$path" ] || {
    ls -d "$path"
    return
  }
  listing=$(find -L "$path" -type d -name data -exec test -f {}/../config \; \
    \( -exec test -d {}/../snapshots \; -o -exec grep -qs Borg {}/../README \; \) -exec echo repository {} \; -prune \
    -o -type f -exec stat -L $flag "file $time $size_and_name" {} +)
  printf '%s\n' "$listing"
  printf '%s\n' "$listing" | awk '$1 == "file" && $3 > 0 && $3 < 400' | sort -k 2 -rn | head -n 20 |
    while read -r _ _ _ name; do printf 'small %s %s\n' "$(hex "$name")" "$name"; done
  printf '%s\n' "$listing" | sed -n 's/^repository //p' | while read -r data; do
    [ -d "$data/../snapshots" ] || segments "$data"
  done
}

main </dev/null 2>&1
exit 0
