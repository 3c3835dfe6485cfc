#!/bin/sh
# Path length: how far back do gradients and learning reach?
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

build_driver gradient_reach && build_driver repeat_symbol
sweep 2x64 attention gru
for seed in $(seeds_of 2x64); do for mixer in attention gru; do
    keep "q7/reach-$mixer-$seed" "$drivers/gradient_reach" "$(folder_of 2x64 $mixer "$seed")" held.txt
    sed "s/|/|$mixer|/" "q7/reach-$mixer-$seed"
done; done >q7/reach
table mean 2 k "log10 of the gradient k places back over that at the latest token, after training on text. $over_seeds" <q7/reach
distances=$(sized "1 4 8 16 32" 2)
for k in $distances; do for mixer in attention gru; do for seed in $(count_to 4); do
    job keep "q7/repeat-$k-$mixer-$seed" "$drivers/repeat_symbol" MIXER=$mixer "$k" "$(sized 500 1)" "$seed"
done; done; done
finish_jobs
for k in $distances; do for mixer in attention gru; do for seed in $(count_to 4); do
    echo "$k|$mixer|$(cat "q7/repeat-$k-$mixer-$seed")"
done; done; done | table median 1 k "Percent of symbols repeated from k places back; guessing gets 6.25. Medians over seeds, with ranges."
