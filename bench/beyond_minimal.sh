#!/bin/sh
# Prints the tables of docs/beyond-minimal.md.
#   sh bench/beyond_minimal.sh          the times; keep the machine idle
#   sh bench/beyond_minimal.sh TEXT     the losses on that text
# SMOKE=1 shortens the runs, to check that they work.
set -e
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
build() { ${MAKE:-make} -s -C "$root" "$@" >&2; }
sized() { if [ -n "${SMOKE:-}" ]; then echo "$2"; else echo "$1"; fi; }
train() {
    rm -rf "$work/run"
    "$root/train" "$@" --out "$work/run" 2>"$work/errors" || { cat "$work/errors" >&2 && false; }
}

# seconds COMMAND...
seconds() {
    start=$(date +%s.%N)
    "$@" >/dev/null || return
    echo "$start $(date +%s.%N)" | awk '{ print $2 - $1 }'
}

times_table() {
    build minimal build/bench/beyond_minimal
    cpu=$(sed -nE 's/^(model name|cpu family|model)[[:space:]]*: /\1 /p' /proc/cpuinfo 2>/dev/null | head -n 3 | paste -sd , -)
    echo "CPU: ${cpu:-$(uname -m)}; $(${CC:-cc} --version | head -n 1); threads: $(nproc)"
    echo
    echo '| Addition | Work timed | Without | With | Gain |'
    echo '|---|---|---|---|---|'
    "$root/build/bench/beyond_minimal"

    # The long run stands between two short ones, so a drift in the machine's speed falls on both sides.
    text=$root/data/stories.txt steps=$(sized 400 2)
    before=$(seconds train "$text" --precision fp32 --steps "$steps")
    minimal=$(seconds "$root/minimal" "$text" "$steps")
    after=$(seconds train "$text" --precision fp32 --steps "$steps")
    echo "$minimal $before $after" | awk -v steps="$steps" '{ real = ($2 + $3) / 2
        printf "| all but integers | %d steps: `./minimal`, and `./train --precision fp32` | %.1f s | %.1f s | %.2fx |\n", steps, $1, real, $1 / real }'
}

losses_table() {
    echo '| Options | Held-out bits per byte | Lowest and highest |'
    echo '|---|---|---|'
    all="--vocab 1024 --optimizer muon --ngrams 3 --match 4 --conv 4"
    for options in "" "--vocab 1024" "--optimizer muon" "--ngrams 3" "--match 4" "--conv 4" "$all"; do
        : >"$work/losses"
        for seed in $(sized "1 2 3" 1); do
            # shellcheck disable=SC2086 # a list of words
            train "$1" --layers 2 --width 64 --steps "$(sized 600 2)" --seed "$seed" --split end $options >"$work/output"
            sed -n '1s/^held-out loss.* \([0-9.]*\) bits per byte.*/\1/p' "$work/output" | grep . >>"$work/losses"
        done
        sort -n "$work/losses" | awk -v options="$options" '{ sum += $1; loss[NR] = $1 }
            END { printf "| %s | %.3f | %.3f to %.3f |\n", options ? "`" options "`" : "none", sum / NR, loss[1], loss[NR] }'
    done
}

build
if [ $# = 0 ]; then times_table; else losses_table "$1"; fi
