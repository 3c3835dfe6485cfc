#!/bin/sh
# cached_cc.sh FOLDER COMPILER ARGUMENT...: compiles, unless FOLDER holds what the same command made of the same source.
# It keeps only programs built from one C file with `-o PROGRAM` last, as make builds them. Any other command just runs.
cache=$1
shift
case "$*" in *" -E "* | *" -S "* | *" -c "*) exec "$@" ;; *".c "*" -o "*) ;; *) exec "$@" ;; esac

# Take `-o PROGRAM` off the end.
eval "option=\${$(($# - 1))} program=\${$#}"
[ "${option:?}" = -o ] || exec "$@"
left=$#
for word; do
    shift
    if [ $((left -= 1)) -ge 2 ]; then set -- "$@" "$word"; fi
done

# The preprocessor's output stands for the source and all that it includes.
kept=$cache/$({ echo "$*" && "$@" -E -P 2>&1; } | cksum | tr ' ' -)
if [ -f "$kept" ]; then
    rm -f "${program:?}" && cp "$kept" "$program"
else
    "$@" -o "$program" && cp "$program" "$kept.$$" && mv "$kept.$$" "$kept"
fi
