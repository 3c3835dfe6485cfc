#!/bin/sh
# Does depth change what the parallel block costs?
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

for shape in 8x64 2x128; do
    sweep $shape parallel sequential
    printf '\n%s: %s\n\n' $shape "$(shape_of $shape)"
    compare_blocks $shape --svg=q4/$shape.svg
done
gap() { calculate "$(loss_of "$(folder_of "$1" sequential "$2")") - $(loss_of "$(folder_of "$1" parallel "$2")")"; }
for seed in $(seeds_of 8x64); do
    deep=$(gap 8x64 "$seed") wide=$(gap 2x128 "$seed")
    printf '%s|sequential less parallel|%s\n' 8x64 "$deep" 2x128 "$wide" "8x64 less 2x128" "$(calculate "$deep - ($wide)")"
done | table mean 4 "layers x width" "The gap in loss, and how it changes with the shape. $over_seeds"
