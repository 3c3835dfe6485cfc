#!/bin/sh
# run.sh SECONDS JOBS [TARGET...]: fuzzes each target, JOBS at a time. Corpora, logs and findings stay in build/fuzz.
seconds=$1 jobs=$2
shift 2
[ $# = 0 ] && set -- json tokenizer safetensors metadata config text lines list csv record template log
if [ $# -gt 1 ]; then
    echo "$@" | xargs -n 1 -P "$jobs" sh "$0" "$seconds" 1
    exit
fi
corpus=build/fuzz/$1
mkdir -p "$corpus"
if FUZZ_TARGET=$1 FUZZ_CORPUS=$corpus ASAN_OPTIONS=detect_leaks=0 build/fuzz/fuzzer "$corpus" -max_len=8192 \
    -max_total_time="$seconds" -timeout=20 -detect_leaks=0 -artifact_prefix="$corpus-" >"$corpus.log" 2>&1; then
    echo "$1: nothing found. $(tail -n 1 "$corpus.log")"
else
    echo "FAIL $1: see $corpus.log, and repeat it with: FUZZ_TARGET=$1 build/fuzz/fuzzer FILE"
    grep -E 'not so|ERROR|runtime error|written to|^train:' "$corpus.log"
    exit 1
fi
