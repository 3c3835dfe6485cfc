#!/bin/sh
# The promises to each released commit, against a build of it by the same compiler: its flags, keys and columns still
# work, its ids and fp32 losses are ours, and its half-done runs end here as they do there.
# shellcheck disable=SC2086 # lists of words
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
unset MAKEFLAGS MAKELEVEL
ours=$train

# The runs are tiny, so an optimised build would take longer to make than it saves.
build() { ${MAKE:-make} -s CFLAGS=-O0 "$@"; }
check "ours builds" build -C "$root" BIN="$work/any-model"

# programs NAME SWITCH...: makes ./old-NAME and ./new-NAME.
programs() {
    name=$1 level=-O0
    shift
    [ "$name" != default ] || level=-Og # it does most of the runs
    check "$release builds as $name" build -C old BIN="$PWD/old-$name" CFLAGS=$level "$@"
    printf '#!/bin/sh\nTRAIN_SWITCHES="%s" exec "%s" "$@"\n' "$*" "$work/any-model" >new-$name
    chmod +x new-$name
    [ $# != 0 ] || ln -sf "$ours" new-$name
}

# same_losses A B TOLERANCE: every row of the logs, but for the clock.
same_losses() {
    paste -d, "$1/log.csv" "$2/log.csv" | awk -F, -v most="$3" 'NR == 1 { for (i = 1; i <= 8; i++) bad += $i != $(i + 8) }
        NR > 1 { bad += NF != 16 || $1 != $9 || $2 != $10 || /nan/
            for (i = 4; i <= 7; i++) if (($i - $(i + 8)) ^ 2 > most ^ 2) { bad++; print } }
        END { exit bad || NR < 2 }'
}

same_text() {
    { echo id,text && tr -d '"' <text.txt | awk 'NF { print NR ",\"" $0 "\"" }'; } >table.csv
    printf '{"text": "caf\\u00e9"}\n{"text": "b"}\n' >records.jsonl
    mkdir folder
    printf 'caf\351 au lait\r\n' >folder/a.txt
    cp records.jsonl "$root/model.h" folder
    for side in old new; do
        ./$side-default tokenize text.txt --vocab 600 --out $side.json 2>/dev/null
        ./$side-default tokenize text.txt records.jsonl folder --tokenizer $side.json >$side.ids 2>/dev/null
    done
    check "the same tokenizer is learned" alike old.json new.json
    check "the same ids come out" alike old.ids new.ids
}

# new_run NAME OPTION...: into the folders old$number and new$number.
new_run() {
    case="$release, $*" name=$1 number=$((number + 1))
    shift
    for side in old new; do
        split=''
        [ $side = old ] || split='--split end' # which was the only one at first, and then the default
        check "$side trains with $case" ./$side-$name text.txt $tiny --layers 2 --steps 20 --precision fp32 $split "$@" --out $side$number
    done
    check "to the same losses" same_losses old$number new$number 2e-4
    wanted=$(train=./old-$name loss_of old$number scored.txt)
    check "its model scores alike here" near "$(train=./new-$name loss_of old$number scored.txt)" "$wanted" 1e-5
    check "and so does ours" near "$(train=./new-$name loss_of new$number scored.txt)" "$wanted" 2e-4
    check "it samples alike" equal "$(./old-$name sample old$number --tokens 40 2>/dev/null)" \
        "$(./new-$name sample old$number --tokens 40 2>/dev/null)"
}

# half_done NAME TEXT OPTION...
half_done() {
    case="$release, $*" name=$1 train=./old-$1
    shift
    rm -rf there here
    hold there "$@" $tiny --steps 200 --lr 0.003 --precision fp32
    kill "$held"
    release
    check "$case stops half way" equal "$(saved there final_tokens)" 0
    cp -R there here
    check "and resumes there" ./old-$name resume there --sample-every 0
    check "and here" ./new-$name resume here --sample-every 0
    check "along the same curve" same_losses there here 2e-3
    check "to the same model" near "$(train=./new-$name loss_of here scored.txt --raw)" "$(loss_of there scored.txt --raw)" 1e-4
    check "and can be extended again" ./new-$name resume here --steps 210
}

# keeps COMMAND...: every word that it prints for the released program, it prints for ours.
keeps() {
    "$@" ./old-default | sort -u >old.words
    "$@" ./new-default | sort -u >new.words
    [ -s old.words ] && ! comm -23 old.words new.words | grep .
}
flags() { "$2" $1 --help | grep -Eo -e '--[a-z0-9-]+'; }
keys() { "$2" $1 --json 2>/dev/null | grep -Eo '"[^"]*":'; }
targets() { sed -n 's/^\.PHONY: //p' "$1/Makefile" "$1"/tests/*.mk | tr ' ' '\n' | grep '^[a-z]' | sort -u; }
same_interface() {
    for command in "" resume sample eval tokenize export compare bench "$@"; do
        check "the flags of [$command]" keeps flags "$command"
    done
    for command in "eval old1 scored.txt" "compare old1 old2" "bench $tiny --steps 1 --profile --optimizer muon --dropout 0.1"; do
        check "the JSON keys of $command" keeps keys "$command"
    done
    targets old >old.words
    check "the make targets" [ -z "$(targets "$root" | comm -23 old.words -)" ]
    for path in tests/experiments/run.sh tests/bench/generation.py tests/bench/tokenizer.py; do
        check "$path is still there" [ -f "$root/$path" ]
    done
}

same_exports() {
    for case in default:old1 gpt2:old6; do
        for side in old new; do ./$side-${case%:*} export ${case#*:} --hf $side-hf --gguf $side.gguf >/dev/null 2>&1; done
        check "$case exports the same tensors" alike old-hf/model.safetensors new-hf/model.safetensors
    done
    check "its export opens here" near "$(train=./new-gpt2 loss_of old-hf scored.txt)" "$(train=./old-gpt2 loss_of old6 scored.txt)" 1e-5
}

# promises_to COMMIT: those that every release has, in a folder of its own.
promises_to() {
    release=$1 number=0
    mkdir -p "$work/$release/old"
    cd "$work/$release" || exit 1
    cp ../text.txt .
    head -c 5000 text.txt >scored.txt
    git -C "$root" archive "$release" | tar -x -C old
    programs default
    programs gru MIXER=gru BLOCK=neox
    programs gpt2 BLOCK=sequential POS=learned

    same_text
    new_run default
    new_run default --optimizer muon --vocab 300 --dropout 0.1 --accumulate 2
    new_run default --context 300 --window 70 --batch 1
    new_run default --preset sprint --width 32
    new_run gru --batch 7
    new_run gpt2
    half_done default text.txt
    half_done default text.txt --optimizer muon
    half_done gru text.txt
    same_exports
}

# migrates FILE: the released program read its records otherwise.
migrates() {
    ./old-default "$1" $tiny --steps 20 --lr 0.005 --out "m-$1" >/dev/null 2>&1
    cp "m-$1/model.safetensors" before.safetensors
    train=./new-default
    refuses 1 'now reads differently' resume "m-$1" --steps 30
    check "a run on $1 goes on if that is named" ./new-default resume "m-$1" "$1" --steps 30
    check "in today's format, with its own recipe" equal "$(saved "m-$1" format_version) $(saved "m-$1" --lr)" "4 0.005"
    # shellcheck disable=SC2016 # awk's fields
    check "from its own weights" awk -F , 'NR == 2 { first = $5 } $1 == 21 { next_loss = $5 } END { exit !(next_loss < first - 0.5) }' "m-$1/log.csv"
    check "its old best model is kept" alike before.safetensors "m-$1/step-20-model.safetensors"
    check "it then resumes like any other" ./new-default resume "m-$1" --steps 31
    sed '$d' "$1" | sed 2d >shorter && mv shorter "$1"
    refuses 1 'the text has changed' resume "m-$1" "$1" --steps 32
}

promises_to 07747db
same_interface
migrates table.csv # it read that as plain text
train=./old-default
refuses 1 "needs a newer train.c" resume new1 --steps 30

promises_to 52d3680
same_interface chat
programs mamba MIXER=mamba
programs sinusoidal POS=sinusoidal
new_run default --ngrams 3 --match 2 --conv 3 --ngram-dropout 0.2
new_run default --like palm
new_run mamba
half_done default text.txt --preset auto
half_done default table.csv
half_done sinusoidal text.txt --head untied

# Records that read differently now: an object was dropped, and columns named input and output were plain text.
tr -d '"' <text.txt | awk 'NF { print "{\"instruction\": \"" $0 "\", \"input\": {\"n\": " NR "}, \"output\": \"ok\"}" }' >objects.jsonl
sed '1s/.*/input,output/' table.csv >pairs.csv
migrates objects.jsonl
migrates pairs.csv
train=./old-default
refuses 1 "needs a newer train.c" resume new1 --steps 30

# ---- 5447a5a, which has one program for all switches. Built alike, it gives our very bytes.
release=5447a5a number=0
mkdir -p "$work/$release/old"
cd "$work/$release" || exit 1
cp ../text.txt . && head -c 5000 text.txt >scored.txt
git -C "$root" archive "$release" | tar -x -C old
check "$release builds" build -C old BIN="$PWD/old-default" ANY_MODEL=1
ln -s "$work/any-model" new-default
tensors() { tail -c +$((9 + $(od -An -tu4 -N 4 "$1"))) "$1" | cksum; }
for preset in minute coffee night sprint record; do
    new_run default --preset $preset --vocab 300 --steps 8
    check "--preset $preset gives the same weights" equal "$(tensors old$number/model.safetensors)" "$(tensors new$number/model.safetensors)"
done
same_interface chat
report
