#!/bin/sh
# Runs and their folders, from outside: resuming, stopping, locks, divergence and damage.
# shellcheck disable=SC2086 # $tiny and $recipe are lists of options
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"

start() { "$train" text.txt $tiny "$@"; }

# ---- The same bytes, however a run is stopped and on any number of threads
number=0
for case in "INT 130" "TERM 143 --dropout 0.2" "HUP 129 --accumulate 2 --warmup 0" "USR1 - --optimizer muon --dropout 0.1" \
    "KILL 137 --vocab 300 --precision bf16"; do
    set -- $case
    signal=$1 wanted=$2 number=$((number + 1))
    shift 2
    recipe="--steps 400 $*"
    check "train with $recipe" start $recipe --out whole$number
    hold cut$number text.txt $tiny $recipe
    kill -s "$signal" "$held"
    release 2>/dev/null
    [ "$wanted" = - ] || check "SIG$signal gives status $wanted, not $ended" [ "$ended" = "$wanted" ]
    if [ "$signal" != KILL ]; then
        check "SIG$signal prints the way on" grep -aq "resume cut$number\$" held.err
        check "SIG$signal saves the last step" equal "$(saved cut$number step)" "$(rows cut$number)"
    fi
    check "SIG$signal stops early" [ "$(saved cut$number final_tokens)" = 0 ]
    [ $number = 1 ] && cp -R cut1 unfinished
    printf '999,half a ro' >>cut$number/log.csv
    (cd / && go_on "$work/cut$number" >/dev/null 2>&1)
    check "resuming from another folder after SIG$signal gives the same bytes" same_run whole$number cut$number
done
for recipe in "" "--optimizer muon --dropout 0.1 --accumulate 2"; do
    for threads in 1 3; do
        "$train" text.txt --layers 2 --heads 3 --width 48 --context 40 --batch 5 --steps 6 $recipe \
            --threads $threads --out threads$threads >/dev/null 2>&1
    done
    check "1 and 3 threads give the same bytes with [$recipe]" same_run threads1 threads3
    rm -r threads1 threads3
done

# ---- Locks, and folders that are taken
hold busy text.txt $tiny --steps 100000
refuses 1 "in use by another process" resume busy
refuses 1 "already holds a run|in use" text.txt $tiny --out busy
# While it is held no step can finish, so only a second Ctrl-C can end it.
presses_twice() { ! kill -s INT "$held" || ! "$train" resume busy --lr 9 2>&1 | grep -q "in use"; }
check "a second Ctrl-C ends at once" wait_until presses_twice
release
check "with status 130" [ "$ended" = 130 ]
cp -R whole1 copy
refuses 1 "already holds a run" text.txt $tiny --out copy
check "which is untouched" diff -r whole1 copy
rm copy/state.safetensors
refuses 1 "already holds a model" text.txt $tiny --out copy
refuses 1 "text.txt is a file" text.txt $tiny --out text.txt/run
if [ "$(id -u)" != 0 ]; then
    mkdir -m 555 closed
    refuses 1 "cannot write to closed/run" text.txt $tiny --out closed/run
fi
start --steps 1 >/dev/null 2>&1 && start --steps 1 >/dev/null 2>&1
check "each run gets a new folder by default" same_run runs/text runs/text-2

# ---- What a resume may change
cp -R whole1 longer
check "resuming a finished run succeeds" "$train" resume longer
check "and changes nothing" diff -r whole1 longer
refuses 2 "give more" resume longer --steps 300
refuses 2 "width 32 contradicts the run" resume longer --width 32
check "a run is extended" "$train" resume longer --steps 500 --width 16
check "its earlier rows stay" equal "$(head -n 401 longer/log.csv)" "$(cat whole1/log.csv)"
# shellcheck disable=SC2016
check "the rate rises again, and falls to the new end" awk -F, '{ rate[$1] = $4 }
    END { exit !(NR == 501 && rate[401] < rate[420] / 5 && rate[500] < rate[420] / 20) }' longer/log.csv
"$train" resume longer --steps 1e7 >/dev/null 2>&1 &
wait_until has_rows longer 501
kill -s KILL $! && wait $! 2>/dev/null
check "an extension outlives a kill" [ "$(saved longer --steps)" = 10000000 ]
check "a run by the clock ends" start --minutes 0.003 --out timed
check "with its last step evaluated and saved" grep -Eq "^$(saved timed step)(,[^,]+){7}\$" timed/log.csv
steps=$(($(rows timed) + 5))
check "it is extended by steps" "$train" resume timed --steps $steps
check "to that many" [ "$(rows timed)" = $steps ]
refuses 2 "give more" resume timed --minutes 0.0001

# ---- The text must be the same
mv text.txt moved.txt
refuses 1 "which is gone" resume unfinished
{ cat moved.txt && echo more; } >text.txt
refuses 1 "text has changed" resume unfinished
cp -R unfinished found
check "text that moved can be given again" go_on found moved.txt
check "and gives the same model" alike found/model.safetensors whole1/model.safetensors
mv moved.txt text.txt
mkfifo stream
cat text.txt >stream &
hold piped stream text.txt $tiny --steps 400
kill "$held" && release
check "the way on asks for text that came from a pipe" grep -aq "resume piped TEXT\$" held.err
refuses 1 "from a pipe" resume piped
cp text.txt again.txt
check "and takes it" go_on piped - text.txt <again.txt

# ---- Divergence, a write that fails, and output that is not a terminal
refuses 1 "not finite.*lower --lr" text.txt $tiny --lr 1e30 --save-every 1 --out diverged
check "the last good save is kept" "$train" sample diverged --tokens 5
cp -R unfinished full
if (ulimit -f 50) 2>/dev/null; then
    (ulimit -f 50 && go_on full 2>full.err >/dev/null)
    check "a write that fails is an error" grep -q "cannot write full/" full.err
    check "and the earlier save is intact" alike full/state.safetensors unfinished/state.safetensors
    (ulimit -f 20 && start --steps 400 --out early 2>/dev/null)
    check "a start that could not save may be made again" start --steps 1 --out early
else
    skip "writes that fail: this shell has no ulimit"
fi
start --steps 400 --out plain >plain.out 2>&1
check "a file gets no escape codes" lacks "$(printf '[\033\r]')" plain.out
{ wait_until test -e hung-up && start --steps 400 --out unread 2>&1; } | { exec <&- && : >hung-up; }
check "a closed pipe does not lose the run" same_run whole1 unread
start --steps 400 --out mute <&- >&- 2>&-
check "nor do closed streams" same_run whole1 mute

# ---- Damage
fresh() { rm -rf bad && cp -R unfinished bad; }
put() { dd of="bad/$1" bs=1 seek="$2" conv=notrunc 2>/dev/null; }
flip() { printf '%b' "\\0$(printf %o $(($(od -An -tu1 -j "$2" -N 1 "bad/$1") ^ 1)))" | put "$1" "$2"; }
# replace FILE OLD NEW: the first OLD, by a NEW of the same length.
replace() { printf %s "$3" | put "$1" "$(offset_of "$2" <"bad/$1")"; }
offset_of() { LC_ALL=C tr -c ' -~' '?' | WANTED=$1 awk '{ print index($0, ENVIRON["WANTED"]) - 1 }'; }
for file in model state; do
    size=$(wc -c <unfinished/$file.safetensors)
    command="resume bad" && [ $file = model ] && command="sample bad"
    for place in 0 5 9 40 100 500 $((size / 2)) $((size - 1)); do
        fresh && flip $file.safetensors $place
        refuses 1 "$file.safetensors.* damaged" $command
        head -c $place unfinished/$file.safetensors >bad/$file.safetensors
        refuses 1 "$file.safetensors is damaged" $command
    done
done
fresh
replace model.safetensors '"F32"' '"F33"'
refuses 1 "damaged" sample bad
fresh
replace model.safetensors '"format_version":"4"' '"format_version":"9"'
refuses 1 "version 9" sample bad
fresh
replace model.safetensors final.norm.gain final.norm.gone
refuses 1 "final.norm.gain is missing" sample bad
fresh
replace model.safetensors '[257,16]' '[16,257]'
refuses 1 "embedding.tokens does not have the shape" sample bad
fresh
cp whole5/tokenizer.json bad
refuses 1 "not the tokenizer.*300 ids" sample bad
fresh
replace tokenizer.json '"a":' '"?":'
refuses 1 "tokenizer.json is damaged" resume bad
fresh
rm bad/tokenizer.json
refuses 1 "cannot read bad/tokenizer.json" resume bad
fresh
rm bad/state.safetensors
refuses 1 "no state.safetensors" resume bad
refuses 1 "there is no folder" resume nowhere
report
