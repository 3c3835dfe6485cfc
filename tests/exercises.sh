#!/bin/sh
# Applies the solution of each exercise in docs/exercises.md, and checks what that page says to expect.
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
unset MAKEFLAGS MAKELEVEL
page=$root/docs/exercises.md
ln -s "$root/minimal.c" "$root/data" "$root/docs" .

# The page's own commands.
copy=$(grep -m 1 '^sed ' "$page")
build=$(grep -m 1 '^cc ' "$page" | sed 's/^cc//')
run=$(grep -m 1 '^\./mine ' "$page")

apply_to_fresh_copy() { sh -c "$copy" && patch --fuzz=0 mine.c "$1"; }
practise() { rm -f run.out && sh -c "${CC:-cc} $build" && sh -c "$run" >run.out; }
gradcheck() { ${MAKE:-make} -s -C "$root" gradcheck-minimal FILE="$work/mine.c" TEST_BUILD="$work" >gradcheck.out; }
names_first() { ! gradcheck && head -n 1 gradcheck.out | grep "^WRONG $1:"; }
printed() { sed -n "s/^$1 //p" run.out | head -n 1; }

# ends_as_said HEADING: the held-out loss is the one in bold under that heading.
ends_as_said() {
    said=$(sed -n "/^## $1/,\$s/.*\*\*\([0-9][0-9.]*\)\*\*.*/\1/p" "$page" | head -n 1)
    near "$(printed 'held-out loss')" "$said" 0.06
}

sh -c "$copy"
check "the copy trains" practise
check "to the loss that is said" ends_as_said "The baseline"
check "from that of guessing" near "$(printed 'step  *1  loss')" 5.55 0.3

for solution in docs/exercises/*.patch; do
    name=$(basename "$solution" .patch)
    check "$name applies" apply_to_fresh_copy "$solution"
    check "$name trains" practise
    case $name in
    6-*) check "$name learns, but less" awk "BEGIN { loss = $(printed 'held-out loss'); exit !(loss > 2.1 && loss < 4) }" ;;
    *) check "$name ends as said" ends_as_said "${name%%-*}\\." ;;
    esac
    case $name in
    1-*) check "it starts far above guessing" near "$(printed 'step  *1  loss')" 60 10 ;;
    6-*) check "the check names the tensor below attention" names_first "b_qkv of layer 1" ;;
    3-* | 7-* | 8-* | 10-*) check "$name passes the gradient check" gradcheck ;;
    11-*)
        check "$name passes the gradient check" gradcheck
        sed '/add_scaled(positions.grad/d' mine.c >edited.c
        mv edited.c mine.c
        check "which names the new tensor if it has no backward" names_first positions
        ;;
    esac
done

# ---- The examples
check "reverse.c builds by its own line" sh -c "$(sed -n 's|^//   ||p' docs/examples/reverse.c) >reverse.out"
check "and learns its task" equal "$(tail -n 1 reverse.out)" 31415=51413
check "in under 60 lines" [ "$(wc -l <docs/examples/reverse.c)" -lt 60 ]
check "trace.c builds" compile docs/examples/trace.c -lm -o trace
./trace >trace.out
# shellcheck disable=SC2016 # Markdown's fences
sed -n '/^```text/,/^```$/{/^```/!p;}' docs/trace.md >trace.said
check "and prints the numbers of trace.md" diff trace.out trace.said
report
