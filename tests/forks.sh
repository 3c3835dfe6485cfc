#!/bin/sh
# The patches in docs/forks pass the checks and work with every command; forks that are wrong do not pass.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"
unset MAKEFLAGS MAKELEVEL
head -c 20000 "$root/data/stories.txt" >text.txt
shape="--layers 2 --heads 2 --width 16 --context 8 --batch 4 --lr 0.02 --threads 1"
build() { ${MAKE:-make} -s -C fork CFLAGS=-O0 "$@"; }
fresh_fork() {
    rm -rf fork run
    mkdir fork
    for part in Makefile train.c model.h parts lib tools tests data; do cp -R "$root/$part" fork; done
}
apply() { (cd fork && git apply "$root/docs/forks/$1.patch"); }
# edit SED-SCRIPT: it must change model.h.
edit() { sed "$1" fork/model.h >edited.h && unlike edited.h fork/model.h && mv edited.h fork/model.h; }
# shellcheck disable=SC2086 # $shape is several words
train_fork() { fork/train text.txt $shape --steps 60 --out run; }

fresh_fork
build BIN="$work/stock"
forks="alibi:PENALTY=flat,alibi qk-norm:QK=raw,normed value-residual:VALUES=own,residual"
for fork in $forks; do
    name=${fork%:*} axis=${fork#*:}
    switch=${axis%=*}=${axis#*,}
    fresh_fork
    check "$name applies" apply "$name"
    check "$name touches model.h alone" test "$(grep '^+++' "$root/docs/forks/$name.patch")" = "+++ b/model.h"
    check "$name is at most 32 lines" test "$(grep -c '^+[^+]' "$root/docs/forks/$name.patch")" -le 32
    check "$name builds" build "$switch"
    check "$name trains" train_fork
    check "$name resumes" fork/train resume run --steps 70
    check "$name samples" fork/train sample run --tokens 20
    train=fork/train
    refuses 1 "$switch" export run --hf exported
    train=./stock
    refuses 1 "make .*$switch" sample run
    build ablate TEXT="$work/text.txt" VARY="$axis" SEEDS=1 ARGS="$shape --steps 200" OUT="$work/$name" >table.txt 2>table.err
    check "$name is ablated, and makes a difference" grep -Eq "$switch .*\| [-+]0\.0*[1-9]" table.txt
done

fresh_fork
for fork in $forks; do check "${fork%:*} applies on top of the others" apply "${fork%:*}"; done
check "make test, with the gradient check, passes with all of them" build -j 2 test CFLAGS=-O1

# wrong WHAT PATTERN SED-SCRIPT: with that edit, the first failure of the check matches the pattern.
wrong() {
    fresh_fork
    check "$1 applies" edit "$3"
    build gradcheck BLOCK=parallel POS=learned MIXER=attention >wrong.txt 2>&1
    check "$1 fails the check" test $? != 0
    grep FAIL wrong.txt | head -n 1 >first.txt
    check "$1 is named: $(cat first.txt)" grep -q "$2" first.txt
}
wrong "a missing term in a backward" 'gradient of layer.1.up.bias' 's/return phi + x \* phi/return x * phi/'
wrong "a position that is a share of the length" 'evaluation computes other' \
    's/^ *memcpy(x, row(m->tokens.value.*/& x[0] += (real)place \/ (real)p->length;/'
wrong "a position that forgets the cache" 'cached generation computes other' 's/p->position + place/place/'
wrong "a sum shared among threads" 'threads compute other' \
    's/^ *add_column_sums(w.gain.gradient.data.*/real *d = w.gain.gradient.data; _Pragma("omp parallel for reduction(+:d[:n])") for (long t = 0; t < token_count(p); t++) add_scaled(d, 1, row(d_ys, t), n);/'
wrong "an edit of attention that shows only midway" 'tiled twin differ' \
    's/scores\[s\] = dot(row(h.q, t), row(h.k, s), size) \* scale/& + (last == 100 \&\& s == 99)/'

# An edit with no switch
fresh_fork
check "attention is edited" edit 's/scale = 1 \/ square_root((real)size)/scale = 40/; s/GELU_A = (real)1/GELU_A = (real)3/'
build
check "it trains" train_fork
cp check.err trained.err
check "and says that the plain attention is used" grep -q 'attend() was edited' trained.err
train=fork/train
refuses 1 'model.h' export run --gguf exported.gguf
train=./stock
refuses 1 'computes something else' sample run
report
