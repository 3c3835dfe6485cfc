# shellcheck shell=sh
# What the experiments share. `sh experiments/N-NAME.sh TEXT` answers question N of docs/experiments.md, as Markdown.
# Runs and measurements are kept in runs/experiments (or OUT), so questions share them and a stopped one goes on.
# To measure again, delete the question's folder there, such as q1. SMOKE=1 shrinks everything, to check that it all runs.
# ARGS goes to the runs of questions 2 to 5, 7 and 12, as in ARGS=--lr=2e-3.
# shellcheck disable=SC2086,SC2034 # options and switches are lists of words; the experiments use the variables
set -eu
[ $# = 1 ] || { echo "usage: sh $0 TEXT" >&2 && exit 2; }
[ -z "${SMOKE:-}" ] || export CFLAGS=-O0
question=$(basename "$0" | cut -d - -f 1) root=$(cd "$(dirname "$0")/.." && pwd)
out=${OUT:-$root/runs/experiments${SMOKE:+-smoke}}
mkdir -p "$out/q$question"
out=$(cd "$out" && pwd)
die() { echo "$0: $*" >&2 && exit 1; }

# sized FULL SMOKE
sized() { if [ -n "${SMOKE:-}" ]; then echo "$2"; else echo "$1"; fi; }
count_to() { awk "BEGIN { for (i = 1; i <= $(sized "$1" 2); i++) print i }"; }

# The held-out text is so short that every run scores all of it, which makes losses comparable between sizes.
held=$(sized 100000 600)
head -c "$(sized 10000000 50000)" <"$1" >"$out/source.new"
size=$(wc -c <"$out/source.new")
[ "$size" -gt $((2 * held)) ] || die "$1 is too short"
[ ! -f "$out/source.txt" ] || cmp -s "$out/source.new" "$out/source.txt" || die "$out is of another text; set OUT"
mv "$out/source.new" "$out/source.txt"
cd "$out"
[ -f args.txt ] || echo "${ARGS:-}" >args.txt
[ "$(cat args.txt)" = "${ARGS:-}" ] || die "$out was made with ARGS=\"$(cat args.txt)\"; give those, or set OUT"
head -c $((size - held)) source.txt >train.txt
tail -c "$held" source.txt >held.txt

# ---- Programs, runs and measurements

switches_of() {
    case $1 in
    parallel | rotary | attention) ;;
    sequential | neox) echo "BLOCK=$1" ;;
    gru | lstm | linear | mamba) echo "MIXER=$1" ;;
    *) echo "POS=$1" ;;
    esac
}
canonical() { if [ -z "$(switches_of "$1")" ]; then echo parallel; else echo "$1"; fi; }
program() { echo "$root/build/experiments/$(canonical "$1")"; }
build() {
    for variant in "$@"; do
        # shellcheck disable=SC2046
        job make -s -C "$root" $(switches_of "$variant") BIN="build/experiments/$(canonical "$variant")" >&2
    done
    finish_jobs
}
drivers=$root/build/experiments/drivers/experiments
build_driver() {
    make -s -C "$root" TEST_BUILD=build/experiments/drivers "build/experiments/drivers/experiments/$1" >&2
}

# Two single-threaded jobs at a time.
running=
job() {
    "$@" &
    if [ -n "$running" ]; then running="$running $!" && finish_jobs; else running=$!; fi
}
finish_jobs() {
    for id in $running; do wait "$id" || { wait && die "a job failed"; }; done
    running=
}
trap 'wait; exit 130' INT TERM

# keep FILE COMMAND...: the command's output goes to the file, unless an earlier call got that far.
keep() {
    kept=$1
    shift
    [ -f "$kept" ] || { "$@" >"$kept.new" && mv "$kept.new" "$kept"; }
}

# Layers x width. A step is 1,024 tokens.
shape_of() {
    case $1 in
    2x64) set -- 2 64 2 600 ;;
    3x96) set -- 3 96 3 1100 ;;
    4x128) set -- 4 128 4 1800 ;;
    8x64) set -- 8 64 2 800 ;;
    2x128) set -- 2 128 4 800 ;;
    4x64) set -- 4 64 4 500 ;;
    esac
    echo "--layers $1 --width $2 --heads $3 --context 64 --batch $(sized 16 2) --steps $(sized "$4" $(($4 / 20)))${ARGS:+ $ARGS}"
}
seeds_of() { case $1 in 2x64) count_to 10 ;; 4x128) count_to 3 ;; *) count_to 4 ;; esac }
folder_of() { echo "runs/$1-$(canonical "$2")-$3"; }

# train_one FOLDER VARIANT THREADS OPTION...
train_one() {
    folder=$1 train=$(program "$2") threads=${3:+--threads=$3}
    shift 3
    mkdir -p runs
    [ ! -f "$folder.done" ] || return 0
    echo "training $folder" >&2
    if [ -f "$folder/state.safetensors" ]; then set -- resume "$folder"; else set -- train.txt --val held.txt --split end --out "$folder" "$@"; fi
    "$train" "$@" $threads >"$folder.log" 2>&1 || { tail -n 3 "$folder.log" >&2 && return 1; }
    : >"$folder.done"
}

# sweep SHAPE VARIANT...
sweep() {
    shape=$1
    shift
    build "$@"
    for seed in $(seeds_of "$shape"); do
        for variant in "$@"; do
            # shellcheck disable=SC2046
            job train_one "$(folder_of "$shape" "$variant" "$seed")" "$variant" 1 $(shape_of "$shape") --seed "$seed"
        done
    done
    finish_jobs
}
folders() { for seed in $(seeds_of "$1"); do folder_of "$1" "$2" "$seed"; done; }
# shellcheck disable=SC2046
compare_blocks() { "$(program parallel)" compare $(folders "$1" parallel) $(folders "$1" sequential) ${2:-}; }

# The numbers under KEY in JSON, one a line; of a profile's entry, its milliseconds.
field() { sed -n "s/.*\"$1\": \({\"ms\": \)\{0,1\}\([-0-9.e+]*\).*/\2/p" ${2:+"$2"}; }
loss_of() { "$(program parallel)" compare --json "$1" | field loss; }
calculate() { awk "BEGIN { print $1 }"; }

# table mean|median DIGITS CORNER CAPTION
table() {
    printf '\n%s\n\n' "$4"
    awk -v how="$1" -v digits="$2" -v corner="$3" -f "$root/experiments/table.awk"
}
over_seeds="Means over seeds, with 95% intervals."
over_rounds="Medians of rounds taken in alternation, with their ranges."

# bench FILE VARIANT STEPS OPTION...
bench() {
    file=$1 train=$(program "$2") steps=$(sized "$3" 1)
    shift 3
    keep "$file" "$train" bench --json --steps "$steps" "$@"
}
threads_option() { [ "$1" = all ] || echo "--threads=$1"; }
