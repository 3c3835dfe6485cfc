#!/bin/sh
# How commit 5447a5a made these runs, given its default build. Do not make them again: their worth is that later
# versions still read them. Each is half of a run of --preset auto, on the model-written text of its name.
# The text comes from a pipe, so a folder holds no path; strace presses Ctrl-C part of the way through.
cd "$(dirname "$0")" || exit 1
train=$1
half_of() {
    folder=$1
    shift
    strace -o /dev/null -e inject=write:signal=SIGINT:when=75 "$train" - --out "$folder" --threads 1 --precision fp32 \
        --preset auto --steps 60 "$@" <"$folder.txt"
    rm "$folder/loss.svg" # every save draws it anew
}
half_of prose --width 4 --ngram-rows 31
half_of list --width 4 --ngram-rows 31 --lines
half_of conversations --width 4 --ngram-rows 31
half_of init --init prose
