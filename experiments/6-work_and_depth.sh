#!/bin/sh
# Work against depth: attention and a GRU on one long sequence.
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

build attention gru
lengths=$(sized "64 256 1024 2048 4096" "64 128")
for round in $(count_to 3); do for length in $lengths; do for threads in 1 all; do for mixer in attention gru; do
    # shellcheck disable=SC2046
    bench "q6/$length-$threads-$mixer-$round" $mixer $((2 + 2048 / length)) --profile --layers 2 --batch 1 \
        --context "$length" $(threads_option $threads)
    file=q6/$length-$threads-$mixer-$round
    echo "$length|$mixer, threads: $threads|$(field step_ms "$file")" >&3
    echo "$length|$mixer, threads: $threads|$(calculate "$(field $mixer "$file") + $(field "$mixer backward" "$file")")"
done; done; done; done >q6/mixers 3>q6/steps
table median 2 tokens "Milliseconds in the mixer alone, forward and backward, for one sequence at 2x128. $over_rounds" <q6/mixers
table median 1 tokens "And for the whole step." <q6/steps
