#!/bin/sh
# When does attention overtake the FFN?
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

# The linears all run at about one rate, and of their 12 width^2 products 8 are the FFN's and 4 attention's.
build parallel
for round in $(count_to 3); do for width in $(sized "64 128 256" 64); do
    for context in $(sized "128 256 512 1024 2048 4096" "64 128"); do
        file=q8/$width-$context-$round
        bench "$file" parallel 3 --profile --layers 1 --width "$width" --heads $((width / 32)) --context "$context" \
            --batch $(($(sized 4096 128) / context))
        scores="($(field attention "$file") + $(field "attention backward" "$file"))"
        linears="($(field linear "$file") + $(field "linear backward" "$file"))"
        ffn="($linears * 2 / 3 + $(field gelu "$file") + $(field "gelu backward" "$file"))"
        echo "$context|width $width|$(calculate "$scores / $ffn")"
        echo "$context|width $width|$(calculate "($scores + $linears / 3) / $ffn")" >&3
    done
done; done >q8/scores 3>q8/whole
table median 2 context "Time in attention over time in the FFN; by arithmetic, 1 at a context of 8 x width. $over_rounds" <q8/scores
table median 2 context "The same with attention's four projections; by arithmetic, 1 at 4 x width." <q8/whole
