#!/bin/sh
# Each patch in docs/forks applies, passes the gradient check, and then works with every command as it stands.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"
head -c 20000 "$root/data/stories.txt" >text.txt
shape="--layers 1 --heads 2 --width 16 --context 8 --batch 4 --threads 1"
build() { ${MAKE:-make} -s -C fork CFLAGS=-O0 "$@"; }
fresh_fork() {
    rm -rf fork run && mkdir fork
    cp -R "$root/Makefile" "$root/train.c" "$root/model.h" "$root/lib" "$root/tests" fork
}
apply() { (cd fork && git apply "$root/docs/forks/$1.patch"); }
# shellcheck disable=SC2086 # $shape is several words
train_fork() { fork/train text.txt $shape --steps 10 --out run; }

fresh_fork
build BIN="$work/stock"
for fork in rmsnorm:NORM=layernorm swiglu:FFN=gelu alibi:PENALTY=flat; do
    name=${fork%:*} usual=${fork#*:}
    switch=${usual%=*}=$name
    fresh_fork
    check "$name applies" apply "$name"
    check "$name touches model.h alone" test "$(grep '^+++' "$root/docs/forks/$name.patch")" = "+++ b/model.h"
    check "$name is at most 40 lines" test "$(grep -c '^+[^+]' "$root/docs/forks/$name.patch")" -le 40
    check "$name passes the gradient check" build gradcheck
    check "$name builds" build "$switch"
    check "$name trains" train_fork
    check "$name resumes" fork/train resume run --steps 20
    check "$name samples" fork/train sample run --tokens 20
    train=fork/train && refuses 1 "${usual%=*}" export run --hf exported
    train=./stock && refuses 1 "make .*$switch" sample run
    build ablate TEXT="$work/text.txt" VARY="$usual,$name" SEEDS=2 ARGS="$shape --steps 10" OUT="$work/$name" >table.txt 2>table.err
    check "$name is ablated" grep -q "$switch" table.txt
done

fresh_fork
for name in rmsnorm swiglu alibi; do check "$name applies on top of the others" apply "$name"; done
sed 's/d_g\[i\] = d_y\[i\] \* x\[i\] \* s/d_g[i] = d_y[i] * s/' fork/model.h >wrong.h && mv wrong.h fork/model.h
build gradcheck FFN=swiglu BLOCK=parallel POS=rotary MIXER=attention >wrong.txt 2>&1
check "a wrong backward fails the gradient check" test $? != 0
grep FAIL wrong.txt | head -n 1 >first.txt
check "and the nearest tensor is named first" grep -q 'gradient of layer.1.up.bias' first.txt

# An edit with no switch
fresh_fork
sed 's/real scale = 1 \/ square_root((real)h.q.columns)/real scale = 4/; s/GELU_A = (real)1/GELU_A = (real)3/' fork/model.h >edited.h
mv edited.h fork/model.h && build && train_fork >/dev/null 2>&1
train=fork/train && refuses 1 'model.h' export run --gguf exported.gguf
train=./stock && refuses 1 'computes something else' sample run
report
