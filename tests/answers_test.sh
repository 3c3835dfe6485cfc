#!/bin/sh
# --split none, and what --preset auto does with conversations and with a pretrained model.
# shellcheck disable=SC2086 # lists of words
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
# run RUN ARGUMENT...
run() {
    folder=$1
    shift
    "$train" "$@" --out "$folder" >"$folder.out" 2>"$folder.err"
}

# ---- Nothing held out
check "--split none trains" run whole text.txt $tiny --steps 6 --eval-every 2 --split none
check "on all of the text" grep -q '20k tokens to train on, 0 held out' whole.err
check "and its loss is not called held-out" grep -q '^training loss' whole.out
check "nor logged as that" equal "$(cut -d, -f6 whole/log.csv | sort -u | paste -s -d ' ' -)" " val_loss"
check "it keeps the last weights" equal "$(saved whole step model)" 6
check "and resumes" "$train" resume whole --steps 8
run parted text.txt $tiny --steps 8
"$train" compare whole parted --csv >compared.csv 2>compared.err
check "compare leaves it out, and says so" grep -q 'whole has no held-out loss' compared.err
refuses 2 'not both' text.txt --split none --val text.txt

# ---- A small file of answers is learned whole
{
    echo question,answer
    for n in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20; do echo "Code $n?,$((n * 37 % 101))"; done
} >codes.csv
check "a new model holds some answers out" run base codes.csv --preset auto --steps 2 --width 48 --ngram-rows 999
check "and scores them" grep -q "^held-out loss" base.out

check "tuning trains" run tuned codes.csv --init base --preset auto --minutes 600
check "on every answer, and says so" grep -q 'every conversation is trained on' tuned.err
check "until it knows them" grep -q 'Of the 20 answers that were checked, it knows 20' tuned.out
check "it checks them as it never saw them" grep -q 'halves swapped, it knows [0-9]* of 20' tuned.out
check "and then offers no more steps" lacks resume tuned.err
check "its sample's question is called known" grep -q 'a question that it was trained on' tuned.out
replies() { for n in 1 10 20; do echo "Code $n?" | "$train" chat tuned --temperature 0 2>/dev/null; done; }
check "chat repeats the answers" equal "$(replies | grep . | paste -s -d ' ' -)" "37 67 33"
check "eval gives the loss that the run did" grep -q "^training loss $(printf %.4f "$(loss_of tuned)")" tuned.out
cp -R tuned spent
"$train" resume spent --minutes 700 >/dev/null 2>&1
check "more minutes change nothing" same_run tuned spent
refuses 2 'needs --init, and conversations' codes.csv --rehearse 0.2
refuses 2 'needs --init, and conversations' text.txt --init base --rehearse 0
run typed codes.csv --init base --preset auto --steps 1 --split end
check "a typed --split wins" equal "$(saved typed --split)" end

# ---- The context is that of the longest conversation
{ cat codes.csv && echo "\"$(head -c 6000 text.txt | tr -cd 'a-z ')?\",Yes"; } >long.csv
run long long.csv --preset auto --steps 1 --width 16 --ngram-rows 999 --split none
check "a long question raises the context" [ "$(saved long --context)" -gt 1024 ]
check "and is not cut" lacks 'longer than' long.err

run plain long.csv --steps 1 --layers 1 --width 8 --heads 1 --batch 1 --split none
check "so it does with a fixed recipe" [ "$(saved plain --context)" -gt 1024 ]

# ---- A model that others made counts as pretrained, and so do those that go on from it
run own text.txt --layers 1 --heads 1 --width 16 --context 512 --batch 1 --steps 1
"$train" export own --hf foreign >/dev/null
LC_ALL=C sed 's/exported by train.c/made by someone far/' foreign/model.safetensors >foreign/new && mv foreign/new foreign/model.safetensors
run between text.txt --init foreign --steps 1
check "it is said to have no record of its text" grep -q 'no record of its text' between.err
run gentle codes.csv --init between --preset auto --steps 1
check "it is tuned gently" equal "$(chosen gentle "split optimizer weight-decay dropout")" "none adamw 0 0"
check "in sequences that hold a chat of several turns" equal "$(saved gentle --context)" 256
check "with no chat template it has nothing to rehearse" equal "$(saved gentle --rehearse)" 0

# ---- A chat model rehearses its own replies, and takes the time that its answers need
run chatty codes.csv --init between --steps 150 --lr 0.02 --batch 1 --context 64 --split none
head -n 6 codes.csv | sed '2,$s/$/ of them./' >few.csv
check "it is tuned with no time given" run helper few.csv --init chatty
check "by steps, with rehearsal" equal "$(saved helper --minutes)/$(saved helper --rehearse)" /0.35
check "it says how long that takes" grep -q '^time    about [0-9]' helper.err
check "and how far it has drifted" grep -q '^Drift: .* [0-9]*% of the tokens' helper.out
check "its command runs" eval "$(cat helper/command.txt) --out again"
check "and gives the same weights" alike helper/model.safetensors again/model.safetensors
run further few.csv --init helper
check "a second tuning takes all its passes again" [ "$(rows further)" -ge "$(($(rows helper) * 9 / 10))" ]
run plainly few.csv --init chatty --rehearse 0
has_key() { LC_ALL=C tr -cd ' -~' <"$1/state.safetensors" | grep -q "\"$2\":"; }
check "the state keeps what is rehearsed" has_key helper rehearsed
check "--rehearse 0 has none" eval '! has_key plainly rehearsed'
run hurried few.csv --init chatty --minutes 0.0001
check "too little time is the first thing said" equal "$(grep -v 'no record' hurried.err | head -n 1 | cut -c 1-31)" "train: these answers need about"
check "and the first of the result" equal "$(head -n 1 hurried.out | cut -c 1-22)" "The time was too short"

sample_every=1
hold stopped few.csv --init chatty --preset auto --steps 90
kill "$held"
release
check "a run that is stopped half way" equal "$(saved stopped final_tokens)" 0
go_on stopped >/dev/null 2>&1
run unbroken few.csv --init chatty --preset auto --steps 90
check "resumes to the same bytes" same_run stopped unbroken

# ---- A model's name on Hugging Face
export HF_HOME="$work/hub home"
unset HF_HUB_CACHE
refuses 1 'hf download some/model ' text.txt --init some/model
mkdir -p "$HF_HOME/hub/models--some--model/refs" "$HF_HOME/hub/models--some--model/snapshots"
printf 12ab >"$HF_HOME/hub/models--some--model/refs/main"
cp -R foreign "$HF_HOME/hub/models--some--model/snapshots/12ab"
run cached text.txt --init some/model --steps 1
check "opens it from the cache" equal "$(saved cached init_checksum)" "$(saved between init_checksum)"
mkdir some
refuses 1 'there is no folder some/model$' text.txt --init some/model
report
