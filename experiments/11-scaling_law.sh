#!/bin/sh
# How does the loss fall with the model's size and with the tokens that it sees?
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

build parallel
for steps in $(sized "450 1100 2700" "10 30 90"); do for width in $(sized "16 32 64 96" "4 8 16"); do
    for seed in $(count_to 2); do
        job train_one "q11/$width-$steps-$seed" parallel 1 --layers 2 --heads 2 --width "$width" --steps "$steps" \
            --batch "$(sized 16 1)" --seed "$seed"
    done
done; done
finish_jobs
"$(program parallel)" compare q11 --scaling --svg q11/law.svg
