#!/bin/sh
# Two ranks of one thread against one, on the small shape, in alternation. `make bench-mpi` runs it; keep two cores idle.
set -e
program=$(dirname "$0")/../build/mpi/train
step_ms() {
    mpirun --allow-run-as-root -n "$1" "$program" bench --json --threads 1 --steps "${STEPS:-5}" \
        --layers 6 --heads 6 --width 384 --context 256 --batch 8 --vocab 4096 </dev/null |
        sed -n 's/.*"step_ms": \([^,]*\),.*/\1/p' | grep .
}
ratios=
for round in $(seq "${ROUNDS:-5}"); do
    one=$(step_ms 1)
    two=$(step_ms 2)
    ratio=$(awk "BEGIN { print $one / $two }")
    printf 'round %s: one rank %.0f ms a step, two ranks %.0f ms, ratio %.2f\n' "$round" "$one" "$two" "$ratio"
    ratios="$ratios $ratio"
done
echo "$ratios" | xargs -n 1 | sort -n |
    awk '{ r[NR] = $1 } END { printf "median ratio %.2f\n", (r[int((NR + 1) / 2)] + r[int(NR / 2) + 1]) / 2 }'
