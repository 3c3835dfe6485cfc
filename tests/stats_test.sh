#!/bin/sh
# --stats: what it writes, that it changes no weight, and that a resume neither doubles nor loses a row.
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
# shellcheck disable=SC2086 # $tiny is several words
run() { "$train" text.txt $tiny --ngrams 2 --steps 20 --eval-every 10 --weight-decay 0 --cooldown 0 --lr 0.01 "$@"; }
value() { sed -n "s/^$2,$3,$4,//p" "$1/stats.csv"; }
steps_in() { sed 1d "$1/stats.csv" | cut -d , -f 1 | uniq | paste -s -d ' ' -; }

check "a run without it" run --out plain
check "a run with it" run --stats --out watched
check "without it there are no files" test ! -e plain/stats.csv -a ! -e plain/stats.svg
check "it changes no weight" alike plain/model.safetensors watched/model.safetensors
check "the header" equal "$(head -n 1 watched/stats.csv)" step,name,measure,value
check "rows come at each evaluation" equal "$(steps_in watched)" "10 20"
check "each of 15 tensors has three measures" equal "$(grep -Ec '^20,.*,(weight|gradient|update)_rms,' watched/stats.csv)" 45
check "and the layer has one" test "$(value watched 20 layer.0 activation_rms)"
check "a table has a gradient" near "$(value watched 20 embedding.2-grams gradient_rms)" 0.05 0.049999
check "the picture names them" grep -q '>layer.0.up.weight<' watched/stats.svg

# AdamW's first step moves every weight that has a gradient by the rate, and the final norm's gain starts at 1.
check "one step" run --stats --steps 1 --warmup 0 --out first
check "update_rms is the step's size" near "$(value first 1 final.norm.gain update_rms)" 0.01 0.0001
check "weight_rms is the weights' size" near "$(value first 1 final.norm.gain weight_rms)" 1 0.011
check "a tensor that cannot learn yet shows 0" equal "$(value first 1 layer.0.up.weight gradient_rms)" 0
check "an untrained stream has the embedding's size" near "$(value first 1 layer.0 activation_rms)" 0.02 0.004

echo "25,layer.0,activation_rms,1" >>watched/stats.csv # as a kill after the last save would leave it
check "a resume" "$train" resume watched --steps 30
check "goes on with the rows" equal "$(steps_in watched)" "10 20 30"
check "it can be turned on by a resume" "$train" resume plain --steps 30 --stats
check "from there on" equal "$(steps_in plain)" 30
"$train" compare plain watched >table.txt 2>&1
check "it makes no group of its own" lacks stats table.txt

check "a run that first measures its speed" "$train" text.txt --preset auto --minutes 0.002 --ngram-rows 99 --stats --out timed
check "has rows for its last step" test "$(value timed "$(rows timed)" final.head weight_rms)"

check "a run with an evaluation at each step" run --stats --steps 37 --eval-every 1 --out often
check "has the rows of each" equal "$(grep -c ',layer.0,activation_rms,' often/stats.csv) $(grep -c ^step, often/stats.csv)" "37 1"
check "and its picture reaches the end" grep -q 'from step 1 to step 37' often/stats.svg

mkdir taken && echo mine >taken/stats.csv
refuses 1 'already holds a stats.csv' text.txt --stats --out taken
report
