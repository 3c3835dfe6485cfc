#!/bin/sh
# sh tests/experiments/run.sh N TEXT answers question N of docs/experiments.md, as Markdown on standard output.
# Runs and measurements are kept in runs/experiments (or OUT), so questions share them and a stopped one goes on.
# To measure again, delete the question's folder there: q1 to q9. SMOKE=1 shrinks everything, to check that it all runs.
# ARGS goes to the runs of questions 2 to 5 and 7, as in ARGS=--lr=2e-3.
# shellcheck disable=SC2086 # options and switches are lists of words
set -eu
case $#:${1:-} in 2:[1-9]) ;; *) echo "usage: sh tests/experiments/run.sh 1-9 TEXT" >&2 && exit 2 ;; esac
question=$1 root=$(cd "$(dirname "$0")/../.." && pwd)
out=${OUT:-$root/runs/experiments${SMOKE:+-smoke}}
mkdir -p "$out/q$question"
out=$(cd "$out" && pwd)
die() { echo "run.sh: $*" >&2 && exit 1; }

# sized FULL SMOKE
sized() { if [ -n "${SMOKE:-}" ]; then echo "$2"; else echo "$1"; fi; }
count_to() { awk "BEGIN { for (i = 1; i <= $(sized "$1" 2); i++) print i }"; }

# The held-out text is so short that every run scores all of it, which makes losses comparable between sizes.
held=$(sized 100000 600)
head -c "$(sized 10000000 50000)" <"$2" >"$out/source.new"
size=$(wc -c <"$out/source.new")
[ "$size" -gt $((2 * held)) ] || die "$2 is too short"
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
    gru) echo MIXER=gru ;;
    *) echo "POS=$1" ;;
    esac
}
canonical() { if [ -z "$(switches_of "$1")" ]; then echo parallel; else echo "$1"; fi; }
program() { echo "$root/build/experiments/$(canonical "$1")"; }
build() {
    for variant in "$@"; do
        # shellcheck disable=SC2046
        make -s -C "$root" $(switches_of "$variant") BIN="build/experiments/$(canonical "$variant")" >&2
    done
}
drivers=$root/build/experiments/drivers/experiments
build_driver() { # LDFLAGS comes last, so it overrides the tests' -O1
    make -s -C "$root" TEST_BUILD=build/experiments/drivers LDFLAGS="$(sized -O3 -O0)" \
        "build/experiments/drivers/experiments/$1" >&2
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
    if [ -f "$folder/state.safetensors" ]; then set -- resume "$folder"; else set -- train.txt --val held.txt --out "$folder" "$@"; fi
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
    awk -v how="$1" -v digits="$2" -v corner="$3" -f "$root/tests/experiments/table.awk"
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

# ---- The questions

# The gain is a few percent, and a busy host costs tens. So it is taken within each of many short rounds.
question_1() {
    blocks="parallel sequential neox" shapes=$(sized "2x64 4x128 4x256" 2x64) rounds=$(count_to 80)
    build $blocks
    for round in $rounds; do for shape in $shapes; do for threads in 1 all; do for block in $blocks; do
        case $shape in 2x64) steps=15 ;; 4x128) steps=3 ;; *) steps=1 ;; esac
        # shellcheck disable=SC2046
        bench "q1/$shape-$threads-$block-$round" $block $steps --profile --layers "${shape%x*}" --width "${shape#*x}" \
            $(threads_option $threads)
    done; done; done; done
    for round in $rounds; do for shape in $shapes; do for threads in 1 all; do for block in parallel neox; do
        ratio="$(field step_ms "q1/$shape-$threads-sequential-$round") / $(field step_ms "q1/$shape-$threads-$block-$round")"
        echo "$shape|$block, threads: $threads|$(calculate "100 * log($ratio)")"
    done; done; done; done |
        table mean 1 "layers x width" "Percent gained on the sequential block in a step of 768 tokens, with 95% intervals."
    shape=$(sized 4x128 2x64)
    for round in $rounds; do for block in $blocks; do
        tr '{' '\n' <"q1/$shape-all-$block-$round" | awk -F '"' -v block=$block '
            $2 == "ms" { print name "|" block "|" substr($3, 3) + 0 } NF > 1 { name = $(NF - 1) }'
    done; done | table median 2 operation "Milliseconds a step at $shape, on all threads. $over_rounds"
}

question_2() {
    shapes="2x64 3x96 4x128"
    for shape in $shapes; do
        sweep $shape parallel sequential
        printf '\n%s: %s\n\n' $shape "$(shape_of $shape)"
        compare_blocks $shape --svg=q2/$shape.svg
    done
    # Least squares of log loss on log compute, over the sizes' means; compute is 6 x parameters x tokens.
    for block in parallel sequential; do for shape in $shapes; do
        # shellcheck disable=SC2046
        "$(program parallel)" compare --json $(folders $shape $block) | sed 's/"runs".*//' >q2/group.json
        echo $block "$(field parameters q2/group.json)" "$(field loss q2/group.json)" \
            "$(tail -n 1 "$(folder_of $shape $block 1)/log.csv" | cut -d , -f 2)"
    done; done | awk '
        BEGIN { print "\nLoss against compute C, in TFLOP.\n\n| block | C | fitted loss | largest miss |\n|---|---|---|---|" }
        { n++; x[n] = log(6 * $2 * $4 / 1e12); y[n] = log($3); mean_x += x[n] / 3; mean_y += y[n] / 3 }
        n == 3 {
            for (i = 1; i <= n; i++) { xy += (x[i] - mean_x) * (y[i] - mean_y); xx += (x[i] - mean_x) ^ 2 }
            for (i = 1; i <= n; i++) {
                miss = (exp(y[i]) - exp(mean_y + xy / xx * (x[i] - mean_x))) ^ 2
                if (miss > worst) worst = miss
            }
            printf "| %s | %.3g, %.3g, %.3g | %.4f C^%.4f | %.4f |\n", $1, exp(x[1]), exp(x[2]), exp(x[3]),
                exp(mean_y - xy / xx * mean_x), xy / xx, sqrt(worst)
            n = mean_x = mean_y = xy = xx = worst = 0
        }'
}

question_3() {
    build_driver norm_gain
    for shape in 2x64 3x96; do
        sweep $shape parallel neox
        for seed in $(seeds_of $shape); do for block in parallel neox; do
            job keep "q3/$shape-$block-$seed" "$drivers/norm_gain" "$(folder_of $shape $block "$seed")" held.txt
        done; done
        finish_jobs
        for seed in $(seeds_of $shape); do
            for block in parallel neox; do sed "s/^/$block: /" "q3/$shape-$block-$seed"; done
            awk -F '|' 'NR == FNR { shared[$2] = $3; next } { print "shared less " $1 ", paired|" $2 "|" shared[$2] - $3 }' \
                "q3/$shape-parallel-$seed" "q3/$shape-neox-$seed"
        done | table mean 3 norm "$shape: the rise in loss when one layer is changed, averaged over layers. $over_seeds"
    done
}

question_4() {
    for shape in 8x64 2x128; do
        sweep $shape parallel sequential
        printf '\n%s: %s\n\n' $shape "$(shape_of $shape)"
        compare_blocks $shape --svg=q4/$shape.svg
    done
    gap() { calculate "$(loss_of "$(folder_of "$1" sequential "$2")") - $(loss_of "$(folder_of "$1" parallel "$2")")"; }
    for seed in $(seeds_of 8x64); do
        deep=$(gap 8x64 "$seed") wide=$(gap 2x128 "$seed")
        printf '%s|sequential less parallel|%s\n' 8x64 "$deep" 2x128 "$wide" "8x64 less 2x128" "$(calculate "$deep - ($wide)")"
    done | table mean 4 "layers x width" "The gap in loss, and how it changes with the shape. $over_seeds"
}

question_5() {
    schemes="rotary sinusoidal learned none"
    sweep 2x64 $schemes
    # Learned positions end at the training context.
    cases_of() { if [ "$1" = learned ]; then echo 64-0; else echo 64-0 128-0 256-0 512-0 128-64 256-64 512-64; fi; }
    for scheme in $schemes; do for case in $(cases_of $scheme); do for seed in $(seeds_of 2x64); do
        job keep "q5/$scheme-$case-$seed" "$(program $scheme)" eval "$(folder_of 2x64 $scheme "$seed")" held.txt \
            --context "${case%-*}" --window "${case#*-}" --threads 1 --json
    done; done; done
    finish_jobs
    for scheme in $schemes; do for case in $(cases_of $scheme); do for seed in $(seeds_of 2x64); do
        echo "$case|$scheme|$(field loss "q5/$scheme-$case-$seed")"
    done; done; done | sed 's/-0|/|/; s/-64|/, window 64|/' |
        table mean 3 context "Held-out loss of 2x64 models trained at context 64. $over_seeds"
}

question_6() {
    build attention gru
    lengths=$(sized "64 256 1024 2048 4096" "64 128")
    for round in $(count_to 3); do for length in $lengths; do for threads in 1 all; do for mixer in attention gru; do
        # shellcheck disable=SC2046
        bench "q6/$length-$threads-$mixer-$round" $mixer $((2 + 2048 / length)) --profile --layers 2 --batch 1 \
            --context "$length" $(threads_option $threads)
        file=q6/$length-$threads-$mixer-$round
        echo "$length|$mixer, threads: $threads|$(field step_ms "$file")" >&3
        echo "$length|$mixer, threads: $threads|$(calculate "$(field $mixer "$file") + $(field "$mixer backward" "$file")")"
    done; done; done; done >q6/mixers 3>q6/steps
    table median 2 tokens "Milliseconds in the mixer alone, forward and backward, for one sequence at 2x128. $over_rounds" <q6/mixers
    table median 1 tokens "And for the whole step." <q6/steps
}

question_7() {
    build_driver gradient_reach && build_driver repeat_symbol
    sweep 2x64 attention gru
    for seed in $(seeds_of 2x64); do for mixer in attention gru; do
        keep "q7/reach-$mixer-$seed" "$drivers/gradient_reach" "$(folder_of 2x64 $mixer "$seed")" held.txt
        sed "s/|/|$mixer|/" "q7/reach-$mixer-$seed"
    done; done >q7/reach
    table mean 2 k "log10 of the gradient k places back over that at the latest token, after training on text. $over_seeds" <q7/reach
    distances=$(sized "1 4 8 16 32" 2)
    for k in $distances; do for mixer in attention gru; do for seed in $(count_to 4); do
        job keep "q7/repeat-$k-$mixer-$seed" "$drivers/repeat_symbol" MIXER=$mixer "$k" "$(sized 500 1)" "$seed"
    done; done; done
    finish_jobs
    for k in $distances; do for mixer in attention gru; do for seed in $(count_to 4); do
        echo "$k|$mixer|$(cat "q7/repeat-$k-$mixer-$seed")"
    done; done; done | table median 1 k "Percent of symbols repeated from k places back; guessing gets 6.25. Medians over seeds, with ranges."
}

# The linears all run at about one rate, and of their 12 width^2 products 8 are the FFN's and 4 attention's.
question_8() {
    build parallel
    for round in $(count_to 3); do for width in $(sized "64 128 256" 64); do
        for context in $(sized "128 256 512 1024 2048 4096" "64 128"); do
            file=q8/$width-$context-$round
            bench "$file" parallel 3 --profile --layers 1 --width "$width" --heads $((width / 32)) --context "$context" \
                --batch $(($(sized 4096 128) / context))
            scores="($(field attention "$file") + $(field "attention backward" "$file"))"
            linears="($(field linear "$file") + $(field "linear backward" "$file"))"
            ffn="($linears * 2 / 3 + $(field gelu "$file") + $(field "gelu backward" "$file"))"
            echo "$context|width $width|$(calculate "$scores / $ffn")"
            echo "$context|width $width|$(calculate "($scores + $linears / 3) / $ffn")" >&3
        done
    done; done >q8/scores 3>q8/whole
    table median 2 context "Time in attention over time in the FFN; by arithmetic, 1 at a context of 8 x width. $over_rounds" <q8/scores
    table median 2 context "The same with attention's four projections; by arithmetic, 1 at 4 x width." <q8/whole
}

# write OPTION...: prints the pace that `sample` reports.
write() { { "$(program parallel)" sample runs/large --prompt "$prompt" --tokens "$(sized 120 8)" "$@" >/dev/null; } 2>&1; }
question_9() {
    build parallel
    # shellcheck disable=SC2046
    train_one runs/large parallel "$(sized '' 1)" --context 256 --batch 4 --lr 1e-3 \
        $(sized "--layers 6 --width 512 --heads 8 --steps 180" "--layers 1 --width 32 --steps 4")
    train_one runs/draft parallel 1 --context 256 --batch 4 --layers 1 --width 64 --heads 2 --steps "$(sized 200 2)"
    for round in $(count_to 5); do for temperature in 0 0.8; do
        prompt=$(tail -c +$((round * held / 8)) held.txt | head -c 128)
        plain=q9/plain-$temperature-$round drafted=q9/drafted-$temperature-$round
        keep "$plain" write --temperature $temperature --seed "$round"
        keep "$drafted" write --temperature $temperature --seed "$round" --draft runs/draft
        awk -v column="|temperature $temperature|" '
            /^prompt/ && NR == FNR { print "reading, tokens/s" column $4; print "writing, tokens/s" column (alone = $9) }
            /^prompt/ && NR > FNR { print "writing with the draft, tokens/s" column $9; print "speed-up, %" column 100 * ($9 / alone - 1) }
            /^draft/ { print "proposals accepted, %" column $NF + 0 }' "$plain" "$drafted"
    done; done >q9/paces
    table median 0 "" "A 6x512 model with a 1x64 draft, on five held-out prompts of 128 tokens. $over_rounds" <q9/paces
}

"question_$question"
