#!/bin/sh
# Which positions work, and past the training context?
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

schemes="rotary sinusoidal learned none"
sweep 2x64 $schemes
# Learned positions end at the training context.
cases_of() { if [ "$1" = learned ]; then echo 64-0; else echo 64-0 128-0 256-0 512-0 128-64 256-64 512-64; fi; }
for scheme in $schemes; do for case in $(cases_of $scheme); do for seed in $(seeds_of 2x64); do
    job keep "q5/$scheme-$case-$seed" "$(program $scheme)" eval "$(folder_of 2x64 $scheme "$seed")" held.txt \
        --context "${case%-*}" --window "${case#*-}" --threads 1 --json
done; done; done
finish_jobs
for scheme in $schemes; do for case in $(cases_of $scheme); do for seed in $(seeds_of 2x64); do
    echo "$case|$scheme|$(field loss "q5/$scheme-$case-$seed")"
done; done; done | sed 's/-0|/|/; s/-64|/, window 64|/' |
    table mean 3 context "Held-out loss of 2x64 models trained at context 64. $over_seeds"
