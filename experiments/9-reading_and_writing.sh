#!/bin/sh
# Reading a prompt against writing text, and what a draft model wins back.
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

# write OPTION...: prints the pace that `sample` reports.
write() { { "$(program parallel)" sample runs/large --prompt "$prompt" --tokens "$(sized 120 8)" "$@" >/dev/null; } 2>&1; }
build parallel
# shellcheck disable=SC2046
train_one runs/large parallel "$(sized '' 1)" --context 256 --batch 4 --lr 1e-3 \
    $(sized "--layers 6 --width 512 --heads 8 --steps 180" "--layers 1 --width 32 --steps 4")
train_one runs/draft parallel 1 --context 256 --batch 4 --layers 1 --width 64 --heads 2 --steps "$(sized 200 2)"
for round in $(count_to 5); do for temperature in 0 0.8; do
    prompt=$(tail -c +$((round * held / 8)) held.txt | head -c 128)
    plain=q9/plain-$temperature-$round drafted=q9/drafted-$temperature-$round
    keep "$plain" write --temperature $temperature --seed "$round"
    keep "$drafted" write --temperature $temperature --seed "$round" --draft runs/draft
    awk -v column="|temperature $temperature|" '
        /^prompt/ && NR == FNR { print "reading, tokens/s" column $4; print "writing, tokens/s" column (alone = $9) }
        /^prompt/ && NR > FNR { print "writing with the draft, tokens/s" column $9; print "speed-up, %" column 100 * ($9 / alone - 1) }
        /^draft/ { print "proposals accepted, %" column $NF + 0 }' "$plain" "$drafted"
done; done >q9/paces
table median 0 "" "A 6x512 model with a 1x64 draft, on five held-out prompts of 128 tokens. $over_rounds" <q9/paces
