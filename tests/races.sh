#!/bin/sh
# Short runs on three threads, under the thread sanitizer. LLVM's Archer tells it of OpenMP's barriers.
# $TRAIN is built for that, in the form whose switches are variables, and $RACE_CC is the command that built it.
# shellcheck disable=SC2086 # lists of words
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
# Without io_sync=0, two threads that each read a file would count as synchronised.
export OMP_NUM_THREADS=3 TSAN_OPTIONS="ignore_noninstrumented_modules=1 io_sync=0 exitcode=66"
OMP_TOOL_LIBRARIES=$(dirname "$(${RACE_CC:?} -print-resource-dir)")/../libarcher.so
export OMP_TOOL_LIBRARIES

# The sanitizer needs addresses where it expects them, which a recent Linux gives only if asked.
fixed_addresses=
if setarch -R true 2>/dev/null; then fixed_addresses="setarch -R"; fi
# race_free COMMAND...: it succeeds, or else the places of its races are printed.
race_free() {
    $fixed_addresses "$@" >said 2>&1 && return
    grep '^SUMMARY' said | sort -u | grep . || tail said
    return 1
}

# ---- The detector sees a race, and takes a barrier for what it is
cat >probe.c <<'END'
#include <omp.h>
int cells[3], seen[3];
int main(int count, char **words) {
#pragma omp parallel
    {
        int own = omp_get_thread_num();
        cells[own] = 1;
        if (count > 1) {
#pragma omp barrier
        }
        seen[own] = cells[(own + 1) % 3];
    }
}
END
check "a probe builds" $RACE_CC probe.c -o probe
race_free ./probe >probe.out
check "its race is found" grep 'data race' probe.out
check "and with a barrier it has none" race_free ./probe barrier

# ---- Text, long enough to be shared among threads
for _ in 1 2 3 4; do cat "$root/data/stories.txt"; done >long.txt
check "learning a BPE" race_free "$train" tokenize long.txt --vocab 300 --out words.json
check "tokenizing" race_free "$train" tokenize long.txt --tokenizer words.json
for _ in 1 2 3; do head -c 1100000 /dev/zero | tr '\0' q && echo ' a '; done >giant.txt
check "tokenizing words of a megabyte" race_free "$train" tokenize giant.txt --tokenizer words.json

# ---- Training, which evaluates and samples too
shape="--layers 1 --heads 2 --width 32 --context 80 --batch 2 --steps 2"
head -c 3000 text.txt >short.txt
number=0
while read -r switch options; do
    number=$((number + 1))
    check "training with $switch $options" \
        race_free env TRAIN_SWITCHES="$switch" "$train" short.txt $shape $options --out run$number
done <<END
BLOCK=parallel --precision fp32 --dropout 0.1 --accumulate 2
BLOCK=parallel --precision int8 --optimizer muon --ngrams 3 --match 2 --conv 3 --ngram-dropout 0.2
BLOCK=sequential --precision int16 --like llama --kv-heads 1 --window 20
POS=learned --precision bf16 --batch 1
MIXER=gru
MIXER=lstm
MIXER=linear
MIXER=mamba
END
check "resuming" race_free "$train" resume run2 --steps 3
check "evaluating" race_free "$train" eval run2 short.txt
check "sampling with a draft" race_free "$train" sample run2 --draft run1 --prompt "$(head -c 60 text.txt)" --tokens 20
check "several samples" race_free "$train" sample run3 --count 4 --tokens 10
report
