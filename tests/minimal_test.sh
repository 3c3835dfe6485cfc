#!/bin/sh
# minimal.c as a reader and a user meet it: its size, its command line, its output, and its gradient check.
# tests/minimal_test.c holds its mathematics to the real program's.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"
export OMP_NUM_THREADS=1
source=$root/minimal.c
head -c 20000 "$root/data/stories.txt" >text.txt

# ---- The file. clang-format allows 120 columns, so a line that it would join to over 100 needs braces or fewer words.
check "it has at most 500 lines" [ "$(wc -l <"$source")" -le 500 ]
check "of at most 100 columns" lacks '.{101}' "$source"
check "and includes nothing of ours" lacks '# *include *"' "$source"
check "it builds" compile -O2 "$source" -lm -o minimal
cp check.err warnings
check "with no warning" lacks . warnings

cat >sizes.c <<END
#define main minimal_main
#include "$source"
#undef main
int main(void) {
    create_model();
    long count = (257 - VOCAB) * WIDTH; // the real model has a row for the end of a text
    for (int i = 0; i < parameter_count; i++) count += parameters[i].rows * parameters[i].columns;
    printf("%ldk parameters: layers %d, heads %d, width %d, context %d\n", (count + 500) / 1000, LAYERS, HEADS, WIDTH, CONTEXT);
    printf("of %d tokens\n", BATCH * CONTEXT);
}
END
compile sizes.c -lm -o sizes && ./sizes >sizes.out
"$train" text.txt --steps 1 --out run >/dev/null 2>real.err
case $("$train" --version) in
*"BLOCK=parallel POS=rotary MIXER=attention"*) check "its sizes are the defaults" equal "$(grep -cFf sizes.out real.err)" 2 ;;
esac

# ---- Bad input
train=./minimal
head -c 649 text.txt >short.txt
: >empty.txt
refuses 1 'usage: minimal TEXT'
refuses 1 'usage: minimal TEXT' text.txt 1 prompt more
refuses 1 'missing.txt: No such file' missing.txt
refuses 1 'run: Is a directory' run
refuses 1 'short.txt: too short' short.txt
refuses 1 'empty.txt: too short' empty.txt
refuses 1 'too long' /dev/zero
for steps in 0 -1 ten 10x "" 99999999999999999999; do refuses 1 'STEPS must be' text.txt "$steps"; done

# ---- Runs, of a smaller model
sed 's/BATCH = 12/BATCH = 4/; s/CONTEXT = 64/CONTEXT = 8/; s/LAYERS = 4/LAYERS = 2/; s/WIDTH = 128/WIDTH = 16/' "$source" >small.c
compile -O1 small.c -lm -o small
repeated() { awk -v times="$1" -v text="$2" 'BEGIN { while (times--) printf "%s", text }'; }
# held_out_loss TEXT STEPS CONDITION
held_out_loss() { ./small "$1" "$2" | LC_ALL=C awk "/^held-out loss / { print; met = \$3 $3 } END { exit !met }"; }
sample_of() { ./small "$@" | sed '1,/^held-out loss/d'; }

head -c 90 text.txt >shortest.txt
repeated 100 abcdefghij >cycle.txt
{ repeated 90 abcdefghij && repeated 10 jihgfedcba; } >reversed-end.txt
check "the shortest text trains" held_out_loss shortest.txt 20 '< 6'
check "it learns a text" held_out_loss cycle.txt 300 '< 0.3'
check "but never sees its last tenth" held_out_loss reversed-end.txt 300 '> 3'
sample_of cycle.txt 300 >sample
check "it writes what it learned" grep -q abcdefghij sample
sample_of cycle.txt 300 'a prompt that is longer than the context: cdefg' >sample
check "and goes on from a prompt" grep -q '^a prompt that is longer than the context: cdefghij' sample
sample_of cycle.txt 300 '' >sample
check "or without one, from the text's first byte" grep -q '^abc' sample

# ESC, BEL, CR, DEL, NUL, the 8-bit CSI alone and as UTF-8, and a Cyrillic letter
i=0
while [ $((i += 1)) -le 100 ]; do printf 'a\033\007\015\177\000\233\302\233\320\264'; done >controls.txt
sample_of controls.txt 300 >sample
check "a sample has no control characters" equal "$(LC_ALL=C tr -cd '\000-\010\013-\037\177' <sample | wc -c | tr -d ' ')" 0
check "nor their 8-bit forms" equal "$(LC_ALL=C grep -ac "$(printf '[a\302]\233')" sample)" 0
if locale -a 2>/dev/null | grep -Eqi '^C\.utf-?8$'; then
    check "but it keeps UTF-8" grep -q 'aдaд' sample
else
    skip "UTF-8 in a sample: there is no locale C.UTF-8"
fi

# ---- The gradient check. tests/exercises.sh runs it through make, on more edits.
# gradcheck SED-SCRIPT FLAG...
gradcheck() {
    sed "$1" small.c >edited.c
    shift
    compile "$@" -DMINIMAL="\"$work/edited.c\"" "$root/tests/minimal/gradcheck.c" -lm -o gradcheck && ./gradcheck
}
# names_first TENSOR SED-SCRIPT
names_first() { ! gradcheck "$2" >verdict && head -n 1 verdict | grep "^WRONG $1:"; }
check "the gradients are right" gradcheck ''
check "in the other variant too" gradcheck '' -DBLOCK=SEQUENTIAL -DPOS=SINUSOIDAL
check "a wrong slope of GELU is named" names_first 'b_up of layer 1' 's/3 \* GELU_B/2 * GELU_B/'
check "so is a turn the wrong way" names_first 'b_qkv of layer 1' 's/x.rows, -1)/x.rows, 1)/'
check "and a new tensor with no backward" names_first b_head 's/no_bias;/no_bias, b_head;/
    s/^    final_gain = .*/& b_head = parameter("b_head", 1, VOCAB, 0, 0);/
    s/= linear(top, embedding, no_bias)/= linear(top, embedding, b_head)/'
report
