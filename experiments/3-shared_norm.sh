#!/bin/sh
# Does a miscalibrated norm hurt more when it is shared?
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

build_driver norm_gain
for shape in 2x64 3x96; do
    sweep $shape parallel neox
    for seed in $(seeds_of $shape); do for block in parallel neox; do
        job keep "q3/$shape-$block-$seed" "$drivers/norm_gain" "$(folder_of $shape $block "$seed")" held.txt
    done; done
    finish_jobs
    for seed in $(seeds_of $shape); do
        for block in parallel neox; do sed "s/^/$block: /" "q3/$shape-$block-$seed"; done
        awk -F '|' 'NR == FNR { shared[$2] = $3; next } { print "shared less " $1 ", paired|" $2 "|" shared[$2] - $3 }' \
            "q3/$shape-parallel-$seed" "q3/$shape-neox-$seed"
    done | table mean 3 norm "$shape: the rise in loss when one layer is changed, averaged over layers. $over_seeds"
done
