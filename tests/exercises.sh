#!/bin/sh
# Applies the solution of each exercise in docs/exercises.md, and checks what that page says to expect.
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
unset MAKEFLAGS MAKELEVEL
build() { ${MAKE:-make} -s -C fork CFLAGS=-O1 "$@"; }
# shellcheck disable=SC2086 # a list of words
practise() { rm -rf run && "$@" "$root/data/stories.txt" $options --out run >run.out 2>run.err; }
options=$(sed -n 's|^\./train data/stories.txt ||p' "$root/docs/exercises.md" | head -n 1)

# solve PATCH SWITCH...: builds it, and trains into run/.
solve() {
    solution=$1
    shift
    rm -rf fork && mkdir fork
    for part in Makefile train.c model.h parts lib tests; do cp -R "$root/$part" fork; done
    (cd fork && git apply "$root/docs/$solution.patch") && build "$@" && practise fork/train
}
# shellcheck disable=SC2120 # `check` passes it one
gradcheck() { build gradcheck BLOCK=parallel POS=rotary MIXER="${1:-attention}" >gradcheck.out 2>&1; }
# fails_gradcheck PATTERN
fails_gradcheck() { ! gradcheck && grep -m 1 "FAIL.*$1" gradcheck.out; }
# logged STEP COLUMN
logged() { sed -n "$(($1 + 1))p" run/log.csv | cut -d , -f "$2"; }
mean_of_seeds() {
    for seed in 1 2 3 4 5 6 7 8; do practise fork/train --seed $seed && saved run final_loss && echo; done |
        awk 'NF { sum += $1; runs++ } END { if (runs == 8) print sum / runs }'
}
# ends_as_said EXERCISE: the held-out loss is the one in bold under that heading.
ends_as_said() {
    said=$(sed -n "/^## $1/,\$s/.*\*\*\([0-9][0-9.]*\)\*\*.*/\1/p" "$root/docs/exercises.md" | head -n 1)
    case $1 in
    6*) near "$(mean_of_seeds)" "$said" 0.06 ;;
    *) near "$(saved run final_loss)" "$said" 0.06 ;;
    esac
}

check "the model trains as it is" practise "$train"
check "to the loss that is said" ends_as_said "The baseline"
check "from that of guessing" near "$(logged 1 5)" 5.55 0.3

for patch in 1-first-loss 2-zeros 3-no-mask 4-sgd 5-cosine 6-wrong-gradient 7-activation 8-z-loss 9-alibi 10-mixer; do
    case $patch in
    9-*) check "$patch trains" solve forks/alibi POS=none PENALTY=alibi ;;
    10-*) check "$patch trains" solve exercises/$patch MIXER=pool ;;
    *) check "$patch trains" solve exercises/$patch ;;
    esac
    check "$patch ends as said" ends_as_said "${patch%%-*}\\."
    case $patch in
    1-*) check "it starts far above guessing" near "$(logged 1 5)" 60 10 ;;
    3-*) check "the check sees it look ahead" fails_gradcheck "computes other" ;;
    5-*) check "half way, the rate is half of its peak" near "$(logged 151 4)" 0.003 1e-6 ;;
    6-*) check "the check names a tensor below attention" fails_gradcheck "gradient of layer.1.\(key\|query\|qkv\)" ;;
    7-* | 8-*) check "$patch passes the check" gradcheck ;;
    10-*) check "$patch passes the check" gradcheck pool ;;
    esac
done

# ---- The examples
check "reverse.c builds by its own line" sh -c "ln -s '$root/docs' . && $(sed -n 's|^//   ||p' "$root/docs/examples/reverse.c") >reverse.out"
check "and learns its task" equal "$(tail -n 1 reverse.out)" 31415=51413
check "in under 60 lines" [ "$(wc -l <"$root/docs/examples/reverse.c")" -lt 60 ]
check "trace.c builds" "${CC:-cc}" "$root/docs/examples/trace.c" -lm -o trace
./trace >trace.out
# shellcheck disable=SC2016 # Markdown's fences
sed -n '/^```text/,/^```$/{/^```/!p;}' "$root/docs/trace.md" >trace.said
check "and prints the numbers of trace.md" diff trace.out trace.said
report
