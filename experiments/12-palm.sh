#!/bin/sh
# PaLM's claims on PaLM's block: the parallel form, and multi-query attention.
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

palm="--activation swiglu --bias none" # and one KV head: that is --like palm, which takes only the parallel block
build parallel sequential
for seed in $(count_to 3); do for rate in $(sized "0.002 0.005 0.012" 0.005); do
    for variant in parallel-1 parallel-4 sequential-1; do
        # shellcheck disable=SC2046
        job train_one "q12/$variant-$rate-$seed" "${variant%-*}" 1 $(shape_of 4x64) $palm --kv-heads "${variant#*-}" \
            --lr "$rate" --seed "$seed"
    done
done; done
finish_jobs
"$(program parallel)" compare q12 --best-over lr

for round in $(count_to 30); do
    for block in parallel sequential; do bench "q12/step-$block-$round" $block 3 $palm --kv-heads 1; done
    ratio="$(field step_ms "q12/step-sequential-$round") / $(field step_ms "q12/step-parallel-$round")"
    echo "4x128|parallel|$(calculate "100 * log($ratio)")"
done | table mean 1 "layers x width" "Percent gained on the sequential block in a step, with its 95% interval."

# write MODEL TOKENS: prints the pace of `sample` after a prompt of that length.
write() {
    { "$(program parallel)" sample "$1" --prompt "$(head -c "$2" held.txt)" --temperature 0 --tokens "$(sized 100 4)" >/dev/null; } 2>&1
}
for heads in 8 1; do
    # shellcheck disable=SC2046
    train_one runs/kv-$heads parallel "" $palm --kv-heads $heads --heads 8 --batch 1 --steps 1 \
        $(sized "--layers 4 --width 256 --context 4096" "--layers 1 --width 16 --context 128")
done
for round in $(count_to 5); do for prompt in $(sized "100 3900" 100); do for heads in 8 1; do
    keep "q12/write-$prompt-$heads-$round" write runs/kv-$heads "$prompt"
    awk -v cell="$prompt|KV heads: $heads|" '/^prompt/ { print cell $9 }' "q12/write-$prompt-$heads-$round"
done; done; done >q12/paces
table median 0 "tokens before" "Tokens written in a second by a 4x256 model with 8 heads. $over_rounds" <q12/paces
