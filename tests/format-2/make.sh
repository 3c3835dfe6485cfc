#!/bin/sh
# How commit 52d3680 made run/ and sinusoidal/, given its default build and one with POS=sinusoidal. Do not make them
# again: their worth is that later versions still read them.
# The text comes from a pipe, so a folder holds no path; strace presses Ctrl-C part of the way through.
cd "$(dirname "$0")" || exit 1
half_of() {
    train=$1 folder=$2
    shift 2
    strace -o /dev/null -e inject=write:signal=SIGINT:when=70 "$train" - --out "$folder" --threads 1 --precision fp32 \
        --layers 1 --heads 1 --width 4 --ffn 8 --context 8 --batch 4 --steps 60 --head untied "$@" <text.txt
    rm "$folder/loss.svg" # every save draws it anew
}
half_of "$1" run --ngrams 3 --ngram-rows 31 --match 2 --conv 2 --optimizer muon --vocab 265 --split spread \
    --norm rms --activation relu2 --bias none --dropout 0.1
half_of "$2" sinusoidal --lr 0.03
