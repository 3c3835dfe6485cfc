#!/bin/sh
# Checks the layout: every source file is on a floor, includes never go up or in a circle, and each header compiles
# alone. Run it from the project's root.
floors="lib/base lib/kernels lib/formats lib/tokenizer lib/text parts model.h lib/models lib/run lib/commands train.c"
status=0
complain() {
    echo "floors: $*" >&2
    status=1
}

# floor_of FILE: its number, from the bottom; nothing if it is on none.
floor_of() { echo "$floors" | tr ' ' '\n' | grep -nFx -e "$1" -e "${1%/*}" | cut -d : -f 1; }
includes_of() {
    sed -n "s|^#include \"\(.*\)\".*|$(dirname "$1")/\1|p" "$1" | sed -e 's|^\./||' -e ':up' -e 's|[^/.]*/\.\./||' -e 'tup'
}

sources=$(find train.c model.h parts lib -type f)
for file in $sources; do
    own=$(floor_of "$file")
    case $own:$file in
    ?*:*.h) echo "#include \"$file\"" | ${CC:-cc} -std=c11 -Werror=implicit -fsyntax-only -x c - || complain "$file does not compile alone" ;;
    ?*:train.c) ;;
    *) complain "$file is on no floor" ;;
    esac
    for used in $(includes_of "$file"); do
        [ "$(floor_of "$used")" -le "${own:-0}" ] || complain "$file includes $used, which is above it"
    done
done
for file in $sources; do includes_of "$file" | sed "s|^|$file |"; done | tsort >/dev/null || complain "includes run in a circle"
exit $status
