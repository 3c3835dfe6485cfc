#!/bin/sh
# --preset auto: what it chooses, and that its choice can be repeated.
# shellcheck disable=SC2086 # lists of words
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
# auto RUN ARGUMENT...
auto() {
    folder=$1
    shift
    "$train" "$@" --preset auto --out "$folder" >"$folder.out" 2>"$folder.err"
}
repeat() { eval "$(sed -n '/^To repeat/{n;p;}' "$1.err") --out $1-again"; }
chosen() { for key in $2; do printf "%s\n" "$(saved "$1" "--$key")"; done | paste -s -d " " -; }

cp text.txt "it's a text.txt"
check "it trains" auto one "it's a text.txt" --steps 12
check "with a BPE, tables and Muon" equal "$(chosen one "vocab ngrams match conv optimizer split")" "512 3 4 4 muon spread"
check "it names the option that keeps a model exportable" grep -e '--like' one.err
check "its command runs" repeat one
check "and gives the same bytes" same_run one one-again
check "it trains on three threads" auto three "it's a text.txt" --steps 12 --threads 3
check "to the same bytes" same_run one three
check "it samples" "$train" sample one --tokens 400
check "with a draft too" equal "$("$train" sample one --temperature 0 --tokens 300 --draft three 2>/dev/null)" \
    "$("$train" sample one --temperature 0 --tokens 300 2>/dev/null)"

hold stopped text.txt --preset auto --steps 300 --context 16 --batch 2 --text-share 0.5 --ngram-dropout 0.2
kill "$held"
release
check "a stopped run resumes" go_on stopped
auto unbroken text.txt --steps 300 --context 16 --batch 2 --text-share 0.5 --ngram-dropout 0.2
check "to the bytes of an unbroken one" same_run stopped unbroken
tokens_of() { sed -n 's/^text *\([0-9]*\) tokens.*/\1/p' "$1.err"; }
check "--text-share 0.5 keeps about half" near "$(tokens_of unbroken)" $(($(tokens_of one) / 2)) 1000

# ---- Given options win, and the rest fits around them
auto given text.txt --steps 2 --width 50 --ngrams 1 --context 40 --dropout 0.25 --optimizer adamw
check "given options stay" equal "$(chosen given "width ngrams context dropout optimizer ffn")" "50 1 40 0.25 adamw 100"
auto heads text.txt --steps 2 --heads 5
check "the width fits the heads" equal "$(chosen heads "heads width")" "5 40"
auto shared text.txt --steps 2 --kv-heads 3
check "and the heads the KV heads" equal "$(chosen shared "heads width")" "3 36"
check "with a given tokenizer" auto borrowed text.txt --steps 2 --tokenizer one
auto stock text.txt --steps 2 "--like=$(sed -n 's/.*add --like //p' one.err)"
check "the model that it promises is exportable" "$train" export stock --hf stock-hf
check "its model can be tuned" "$train" text.txt --init one --steps 1 --out tuned
check "with the same text held out" equal "$(saved tuned text_checksum)" "$(saved one text_checksum)"
refuses 2 'no --preset' text.txt --init one --preset auto

# ---- The kind and size of the text
tr -cs 'A-Za-z' '\n' <text.txt >words.txt
auto words words.txt --lines --steps 2
check "short documents get a short context" equal "$(chosen words "context window")" "64 0"
awk '/^[A-Z][a-z ,.]*$/ { print "{\"question\": \"Say " NR "\", \"answer\": \"" $0 "\"}" }' text.txt >talk.jsonl
check "conversations train" auto talk talk.jsonl --steps 2
head -c 1500 text.txt >little.txt
check "a text of a page trains" auto little little.txt --minutes 600
check "says that it is too small for the time" grep 'too small to use 600 minutes' little.err
check "and runs by steps" [ "$(saved little step)" = "$(saved little --steps)" ]
check "repeats bring dropout" [ "$(saved little --dropout)" != 0 ]
check "a run by the clock ends" auto timed "$root/data/stories.txt" --minutes 0.005
check "and its command takes as many steps" grep -e "--steps $(rows timed)\$" timed.err

"$train" text.txt --steps 1 --out bare >/dev/null 2>bare.err
check "a bare run points to auto, once" equal "$(grep -c -e '--preset auto' bare.err)" 1
report
