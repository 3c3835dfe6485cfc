#!/bin/sh
# How version 0.1.0 made run/. Do not make it again: its worth is that later versions still read it.
# The text comes from a pipe, so the folder holds no path; strace presses Ctrl-C part of the way through.
train=$1
cd "$(dirname "$0")" || exit 1
strace -o /dev/null -e inject=write:signal=SIGINT:when=70 "$train" - --out run --threads 1 \
    --layers 1 --heads 1 --width 4 --ffn 8 --context 8 --batch 4 --steps 60 --lr 0.03 <text.txt
rm run/loss.svg # every save draws it anew
