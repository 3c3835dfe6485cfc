#!/bin/sh
# What a fork of attention costs: a step's time over that of the unedited program. It prints the table of
# docs/forking.md. The programs take turns, and a figure is the median of ROUNDS ratios. Keep the machine idle.
# Arguments go to `train bench`.
set -e
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -R "$root/Makefile" "$root/train.c" "$root/model.h" "$root/lib" "$root/parts" .
options=$*

# shellcheck disable=SC2086 # lists of words
milliseconds() { "./$1" bench $2 $options | awk '{ print $1 }'; }
ratio() {
    for _ in $(seq "${ROUNDS:-15}"); do echo "$(milliseconds unedited "$1") $(milliseconds fork "$1")"; done |
        awk '{ print $2 / $1 }' | sort -n | awk '{ ratios[NR] = $1 } END { printf "%.2f", ratios[int((NR + 1) / 2)] }'
}

${MAKE:-make} -s BIN=unedited
echo '| Patch | Switch | Context 64 | Context 1,024 |'
echo '|---|---|---|---|'
for fork in alibi:PENALTY=flat alibi:PENALTY=alibi soft-cap:SCORES=uncapped soft-cap:SCORES=capped; do
    cp "$root/model.h" .
    git apply "$root/docs/forks/${fork%:*}.patch"
    ${MAKE:-make} -s BIN=fork "${fork#*:}"
    echo "| ${fork%:*}.patch | \`${fork#*:}\` | $(ratio "--context 64 --steps 15") | $(ratio "--context 1024 --batch 2 --steps 5") |"
done
