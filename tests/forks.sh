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
    for part in Makefile minimal.c train.c model.h parts lib tools tests data; do cp -R "$root/$part" fork; done
}
apply() { (cd fork && git apply "$root/docs/forks/$1.patch"); }
# edit SED-SCRIPT: it must change model.h.
edit() { sed "$1" fork/model.h >edited.h && unlike edited.h fork/model.h && mv edited.h fork/model.h; }
# shellcheck disable=SC2086 # $shape is several words
train_fork() { fork/train text.txt $shape --steps 60 --out run "$@"; }

fresh_fork
build BIN="$work/stock"

# Each fork alone: it builds, and works with every command.
forks="alibi:PENALTY=flat,alibi qk-norm:QK=raw,normed value-residual:VALUES=own,residual pool-mixer:MIXER=attention,pool
    hybrid:STACK=uniform,hybrid shared-layers:WEIGHTS=separate,shared experts:EXPERTS=dense,routed"
for fork in $forks; do
    name=${fork%:*} axis=${fork#*:}
    switch=${axis%=*}=${axis#*,}
    fresh_fork
    check "$name applies" apply "$name"
    check "$name touches model.h alone" test "$(grep '^+++' "$root/docs/forks/$name.patch")" = "+++ b/model.h"
    check "$name builds" build "$switch"
    check "$name trains" train_fork --stats
    cp check.err "$name.err" && cp run/stats.csv "$name.csv"
    check "$name resumes" fork/train resume run --steps 70
    check "$name samples" fork/train sample run --tokens 20
    train=fork/train
    refuses 1 "$switch" export run --hf exported
    train=./stock
    refuses 1 "make .*$switch" sample run
    build ablate TEXT="$work/text.txt" VARY="$axis" SEEDS=1 ARGS="$shape --steps 200" OUT="$work/$name" >"$name.txt" 2>table.err
    check "$name is ablated, and makes a difference" grep -Eq "$switch .*\| [-+]0\.0*[1-9]" "$name.txt"
done
for name in alibi qk-norm value-residual pool-mixer; do
    check "$name is at most 32 lines" test "$(grep -c '^+[^+]' "$root/docs/forks/$name.patch")" -le 32
done
check "hybrid changes under 10 lines" test "$(grep -c '^[-+][^-+]' "$root/docs/forks/hybrid.patch")" -lt 10
check "an edit of attention is announced" grep -q 'attend() was edited' alibi.err
check "edits elsewhere keep the fast code" lacks 'was edited' qk-norm.err value-residual.err hybrid.err shared-layers.err experts.err
check "a hybrid's FLOPs are its own" grep -q 'Not equal:.* FLOPs' hybrid.txt
check "and so are those of experts" grep -q 'Not equal:.* FLOPs' experts.txt
check "shared weights save parameters, not FLOPs" grep -q 'Equal: tokens, FLOPs.* Not equal: parameters' shared-layers.txt
check "a fork records a number of its own" grep -q '^60,layer.1.expert.3,share_of_tokens,' experts.csv

fresh_fork
for name in alibi qk-norm value-residual pool-mixer hybrid shared-layers; do check "$name applies on top of the others" apply $name; done
# With QUICK=1, as in CI, it leaves out the shell tests, which are of the commands more than of the model.
check "make test, with the gradient check, passes with all of them" build -j 2 test CFLAGS=-O1 ${QUICK:+SHELL_TESTS=}
# How an expert's matmul rounds depends on how many tokens it gets, and some tests in floats ask for the very same bits.
check "experts applies on top of those" apply experts
check "and the gradient check passes" build gradcheck EXPERTS=routed CFLAGS=-O1

# wrong WHAT PATTERN SED-SCRIPT: with that edit, the first failure of the check matches the pattern.
wrong() {
    fresh_fork
    check "$1 applies" edit "$3"
    build gradcheck BLOCK=parallel POS=learned MIXER=attention >wrong.txt 2>&1
    check "$1 fails the check" test $? != 0
    grep -E 'FAIL|^train:' wrong.txt | head -n 1 >first.txt
    check "$1 is named: $(cat first.txt)" grep -q "$2" first.txt
    check "$1 is told on one screen" test "$(wc -l <wrong.txt)" -le 12
}
wrong "a missing term in a backward" 'gradient of layer.3.up.bias' 's/return phi + x \* phi/return x * phi/'
wrong "a position that is a share of the length" 'evaluation computes other' \
    's/^ *memcpy(x, row(m->tokens.value.*/& x[0] += (real)place \/ (real)p->length;/'
wrong "a position that forgets the cache" 'cached generation computes other' 's/p->position + place/place/'
wrong "a sum shared among threads" 'threads compute other' \
    's/^ *add_column_sums(w.gain.gradient.data.*/real *d = w.gain.gradient.data; _Pragma("omp parallel for reduction(+:d[:n])") for (long i = 0; i < PIECES; i++) add_scaled(d, 1, row(pieces, i), n);/'
wrong "a backward that forgets to add" 'overwrites the gradient of layer.0' 's/ .plus = d_w,//'
wrong "two tensors of one name" 'two tensors named layer.0.up.weight' 's/"down.weight"/"up.weight"/'
wrong "a tensor that forward does not use" 'gradient of layer.3.spare is zero' \
    's/^ *w.norm = declare_norm.*/& declare(m, name, "spare", BIAS, new_weight(m, 1, 1));/'
wrong "a state that is not saved" 'after a resume' \
    's/^ *add_column_sums(w.gain.gradient.data.*/& if (p->dropout == 0.1f) { static int calls; w.gain.gradient.data[0] += calls++; }/'

# Edits without a switch. edited WHAT NOTICE SED-SCRIPT: the run says that the edited code runs.
edited() {
    fresh_fork
    check "$1 is edited" edit "$3"
    build
    check "it trains" train_fork --precision fp32
    cp check.err trained.err
    check "the run says that $1 is edited" grep -q "$2() was edited" trained.err
}
last_loss() { tail -n 1 "$1/log.csv" | cut -d , -f 5; }
loss_changed() { awk -v a="$(last_loss run)" -v b="$(last_loss unedited)" 'BEGIN { print a, b; exit !(a > 0 && b > 0 && (a - b) ^ 2 > 1e-7) }'; }
# shellcheck disable=SC2086 # $shape is several words
./stock text.txt $shape --steps 60 --precision fp32 --out unedited >/dev/null 2>&1
edited "the matmul" plain_matmul 's/\*at(p.c, i, j) = total;/*at(p.c, i, j) = MIN(total, 3);/'
check "and training uses the edit" loss_changed
clamp() { printf %s 's/scores\[s\] = \(dot(row(h.q, t), row(h.k, s), size) \* scale\)/scores[s] = MIN('"$1"', \1)/'; }
edited "every score over 0" attend "$(clamp 0)"
check "and training uses the edit" loss_changed
edited "a score that hardly ever occurs" attend "$(clamp 40)"

fresh_fork
check "a comment is edited" edit 's/The causal mask:/The mask:/'
check "the GELU is edited" edit 's/GELU_A = (real)1/GELU_A = (real)3/'
build
check "it trains" train_fork
cp check.err trained.err
check "with the fast attention" lacks 'was edited' trained.err
train=fork/train
refuses 1 'model.h' export run --gguf exported.gguf
train=./stock
refuses 1 'computes something else' sample run
report
