#!/bin/sh
# Does the parallel block train faster?
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

# The gain is a few percent, and a busy host costs tens. So it is taken within each of many short rounds.
blocks="parallel sequential neox" shapes=$(sized "2x64 4x128 4x256" 2x64) rounds=$(count_to 80)
build $blocks
for round in $rounds; do for shape in $shapes; do for threads in 1 all; do for block in $blocks; do
    case $shape in 2x64) steps=15 ;; 4x128) steps=3 ;; *) steps=1 ;; esac
    # shellcheck disable=SC2046
    bench "q1/$shape-$threads-$block-$round" $block $steps --profile --layers "${shape%x*}" --width "${shape#*x}" \
        $(threads_option $threads)
done; done; done; done
for round in $rounds; do for shape in $shapes; do for threads in 1 all; do for block in parallel neox; do
    ratio="$(field step_ms "q1/$shape-$threads-sequential-$round") / $(field step_ms "q1/$shape-$threads-$block-$round")"
    echo "$shape|$block, threads: $threads|$(calculate "100 * log($ratio)")"
done; done; done; done |
    table mean 1 "layers x width" "Percent gained on the sequential block in a step of 768 tokens, with 95% intervals."
shape=$(sized 4x128 2x64)
for round in $rounds; do for block in $blocks; do
    tr '{' '\n' <"q1/$shape-all-$block-$round" | awk -F '"' -v block=$block '
        $2 == "ms" { print name "|" block "|" substr($3, 3) + 0 } NF > 1 { name = $(NF - 1) }'
done; done | table median 2 operation "Milliseconds a step at $shape, on all threads. $over_rounds"
