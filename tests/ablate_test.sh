#!/bin/sh
# make ablate, in a copy of the project that has a switch of its own.
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
unset MAKEFLAGS MFLAGS BLOCK POS MIXER TEXT VARY SEEDS ARGS OUT EQUAL BEST_OVER
cp -R "$root/Makefile" "$root/train.c" "$root/model.h" "$root/lib" "$root/parts" "$root/tools" .
printf '#ifndef FORK\n#define FORK Plain\n#endif\nSWITCH(FORK, Plain, FANCY);\n' >>model.h # z-loss.patch has PLAIN
head -c 4000 "$root/data/stories.txt" >"my text"
shape='--layers 1 --heads 1 --width 8 --context 4 --batch 1 --steps 12 --threads 1'
build_each_once

ablate() {
    make -s ablate CFLAGS=-O0 ARCH= OPENMP= TEXT="my text" OUT="my sweep" POS=none SEEDS=1 ARGS="$shape" \
        VARY="FORK=plain,fancy --lr=1e-3,1e-2" "$@" >out 2>err
}
# stops PATTERN VARIABLE...
stops() {
    pattern=$1
    shift
    ! ablate "$@" && grep -q -e "$pattern" err
}
has_table() { [ "$(grep -Ec "^\| FORK=(plain|fancy) --lr=0.0+1 +\| $1 " out)" = 4 ]; }
losses() { grep '^|' out | cut -d '|' -f 1-9; }

check "no text" stops 'give a text' TEXT=
check "a missing text" stops 'not a file' TEXT=nowhere
check "seeds that are no count" stops 'SEEDS is a count' SEEDS=1,2
check "an unknown switch" stops 'neither an --option nor a switch' VARY=BLOK=a,b
check "an unknown value" stops 'not one of' VARY=FORK=plain,fancier
check "no values" stops 'must be NAME=VALUE' VARY=FORK
check "a switch both fixed and varied" stops 'both fixed' VARY=POS=none,rotary
check "a seed of one's own" stops 'sets --seed itself' ARGS=--seed=3
check "all these come before any build" test ! -e build/ablate
check "a bad value in the last variant" stops 'does not divide' VARY="FORK=plain --heads=1,3"
check "comes before any run" equal "$(ls "my sweep")" "$(printf 'latest.log\nprograms')"

check "a sweep" ablate
check "has the cross product" has_table 1
check "and a picture" grep -q 'FORK=fancy' "my sweep/compare.svg"
first="my sweep/FORK=plain,lr=1e-3,seed=1" last="my sweep/FORK=fancy,lr=1e-2,seed=2"
check "a fixed switch reaches the runs" grep -aq 'POS=none' "$first/state.safetensors"
check "and so does a varied one" grep -aq 'FORK=fancy' "my sweep/FORK=fancy,lr=1e-3,seed=1/state.safetensors"
check "all from one build" equal "$(find build/ablate -type f | grep -c .)" 1
cp "$first/log.csv" log.before
check "more seeds" ablate SEEDS=2
check "add runs" has_table 2
check "and repeat none" alike "$first/log.csv" log.before
check "runs are paired: a switch that does nothing changes nothing" grep -Eq 'fancy --lr=0.001 .*\+0.0000 to \+0.0000' out

train="my sweep/programs/any-model"
still_works format-2/sinusoidal 2.585315 "The   " 2.641925 2.292353

# What kill -9 leaves before the first save.
losses >unbroken
mv "$last/state.safetensors" "$last/.starting"
check "a run that died before its first save" ablate SEEDS=2
check "starts again" equal "$(losses)" "$(cat unbroken)"

check "other ARGS" stops 'change to: ARGS' ARGS="$shape --clip 2"
check "another fixed switch" stops 'change to: switches' POS=learned
check "a run that diverges" ablate VARY="FORK=plain --lr=1e-3,1e30"
check "is said under the table" grep -q 'lr=1e30,seed=1 diverged' out

# And after it.
long="$shape --steps 200 --lr 0.003"
stopped="long/FORK=plain,seed=1"
train="my sweep/programs/train-POS-none-FORK-plain"
# shellcheck disable=SC2086 # a list of words
hold "$stopped" "my text" $long
kill -s KILL "$held"
release 2>/dev/null
check "a killed run is unfinished" test "$(wc -l <"$stopped/log.csv")" -lt 201
check "the sweep takes it up" ablate OUT=long VARY=FORK=plain ARGS="$long"
check "and ends it" test "$(wc -l <"$stopped/log.csv")" -eq 201

tuned() { ablate OUT=tuned SEEDS= VARY=FORK=plain,fancy ARGS="$shape --steps 40"; }
check "a sweep that is given no rate" tuned
check "first says how long it will take" equal "$(grep -e 'take about' -e 'finding' err | head -n 1 | cut -c 1-15)" "ablate: 10 runs"
check "takes five seeds" equal "$(grep -Ec '^\| FORK=(plain|fancy) +\| 5 ' out)" 2
check "and says under its table how it found the rates" grep -q 'seed 0, which is not in the table' out
"my sweep/programs/any-model" compare tuned/rates/FORK=plain --best-over lr --json >rates.json 2>rates.err
check "the rate is the best of seed 0" grep -q "\"--lr\": \"$(saved tuned/FORK=plain,seed=1 --lr)\".*\"seed\": 0," rates.json
check "which lies past the first three" [ "$(find tuned/rates/FORK=plain -name log.csv | grep -c .)" -gt 3 ]
check "and is at no edge" lacks edge rates.err

check "a sweep at equal parameters and best rates" ablate OUT=equal EQUAL=parameters BEST_OVER=lr \
    VARY="FORK=plain --activation=gelu,swiglu --lr=1e-4,1e-2" ARGS="$shape --ffn 30"
check "has a row for each thing studied" equal "$(grep -c '^| --ffn=[23]0 .*--lr=0.01 ' out)" 2
check "and says what was equal" grep -q '^Equal: parameters, tokens' out
check "one at equal FLOPs" ablate OUT=flops EQUAL=flops VARY="FORK=plain --width=8,16" ARGS="$shape --steps 200 --lr 0.003"
check "says so too" grep -q '^Equal: FLOPs.*Not equal: parameters (up to .*tokens' out
check "another thing to hold equal" stops 'EQUAL is parameters' EQUAL=luck

# ---- Signals, and a second sweep. A shell's background job ignores SIGINT, unless env can undo that.
sweeping() { has_rows endless/FORK=plain,seed=1 1 || ! kill -0 "$sweep"; }
can_interrupt=$(env --default-signal=INT echo INT 2>/dev/null)
for signal in TERM $can_interrupt; do
    rm -rf endless/FORK*
    env ${can_interrupt:+--default-signal=INT} make -s ablate CFLAGS=-O0 ARCH= OPENMP= TEXT="my text" OUT=endless POS=none \
        VARY=FORK=plain ARGS="$shape --steps 1e8 --lr 0.003" 2>signal.err &
    sweep=$!
    wait_until sweeping
    check "a second sweep in the folder" stops 'in use by another sweep' OUT=endless VARY=FORK=plain ARGS="$shape --steps 1e8 --lr 0.003"
    if [ "$signal" = TERM ]; then kill $sweep; else kill -s INT "$(readlink endless/.sweep)"; fi
    wait $sweep 2>/dev/null
    check "SIG$signal says how to go on" grep -q 'the same command goes on' signal.err
    train=endless/programs/train-POS-none-FORK-plain
    refuses 2 "contradicts the run" resume endless/FORK=plain,seed=1 --width 9 # and not that it is in use
done

tail -c 500 "$root/data/stories.txt" >held.txt
check "a sweep with held-out text" ablate OUT=held VARY=FORK=plain ARGS="$shape --val held.txt --lr 0.003"
echo more >>held.txt
check "which then changes" stops 'change to: held.txt' OUT=held VARY=FORK=plain ARGS="$shape --val held.txt --lr 0.003"
check "other compiler flags" stops 'change to: compiler' CPPFLAGS=-DMORE
cp lib/kernels/vector.h vector.h
echo '// an edit' >>lib/kernels/vector.h
check "an edit in lib/" stops 'change to: lib/kernels/vector.h'
mv vector.h lib/kernels
check "BIN with a space" make -s CFLAGS=-O0 ARCH= OPENMP= BIN="my programs/the train"
check "is built there, and stays so" make -q CFLAGS=-O0 ARCH= OPENMP= BIN="my programs/the train"
"my programs/the train" bench --width 8 --layers 1 --batch 1 --steps 1 >/dev/null 2>slow.err
check "a slow build says so, once" equal "$(grep -c 'is not optimised' slow.err)" 1
for flag in -ffast-math -Ofast -ffinite-math-only; do
    ${CC:-cc} $flag -E train.c >/dev/null 2>fast.err
    check "$flag does not compile" grep -q 'error.*makes the loss NaN' fast.err
done

echo more >>"my text"
echo '// an edit' >>model.h
check "another text and model" stops 'change to: TEXT model.h'
report
