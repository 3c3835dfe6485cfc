#!/bin/sh
# Five mixers at equal parameters and their own best rates: on text, against the context, and on three tasks.
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

mixers="attention gru lstm linear mamba"
build_driver mixer_tasks &
keep q10/text make -s -C "$root" ablate TEXT="$out/train.txt" OUT="$out/q10/sweep" SEEDS="$(sized 3 1)" \
    VARY="MIXER=$(echo $mixers | tr ' ' ,) --lr=$(sized 0.002,0.006,0.018,0.05 0.006)" EQUAL=parameters BEST_OVER=lr \
    ARGS="--val '$out/held.txt' --layers 2 --width 64 --heads 2 $(sized "--batch 16 --steps 500" "--batch 1 --steps 1")"
wait $!
cat q10/text

for round in $(count_to 3); do for context in $(sized "256 2048 8192" 16); do for mixer in $mixers; do
    keep "q10/time-$context-$mixer-$round" q10/sweep/programs/train-MIXER-$mixer bench --json --steps "$(sized 3 1)" \
        --layers 2 --batch 1 --context "$context"
    echo "$context|$mixer|$(calculate "1e6 / $(field tokens_per_s "q10/time-$context-$mixer-$round")")"
done; done; done >q10/times
table median 0 context "Microseconds a token in a training step on one sequence, at 2x128. $over_rounds" <q10/times

tasks="recall-8 recall-32 copy-32 parity-16" rates="0.01 0.03"
for task in $tasks; do for mixer in $mixers; do for rate in $rates; do for seed in $(count_to 3); do
    job keep "q10/$task-$mixer-$rate-$seed" "$drivers/mixer_tasks" MIXER=$mixer "${task%-*}" "${task#*-}" \
        "steps=$(sized 800 1) batch=$(sized 16 1) lr=$rate seed=$seed"
done; done; done; done
finish_jobs
for task in $tasks; do for mixer in $mixers; do
    best=$(for rate in $rates; do
        awk -v rate=$rate '{ total += $1 } END { print total, rate }' "q10/$task-$mixer-$rate"-?
    done | sort -n | sed -n '$s/.* //p')
    sed "s/^/$task|$mixer|/" "q10/$task-$mixer-$best"-?
done; done | table median 0 task "Percent right at the better of two rates. Medians over seeds, with ranges."
