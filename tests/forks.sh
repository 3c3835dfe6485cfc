#!/bin/sh
# The patches in docs/forks pass the checks and work with every command; forks that are wrong do not pass.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"
unset MAKEFLAGS MAKELEVEL
build_each_once
head -c 20000 "$root/data/stories.txt" >text.txt
recipe="--batch 4 --lr 0.02 --threads 1"
shape="--layers 2 --heads 2 --width 16 --context 8 $recipe"
build() { ${MAKE:-make} -s -C fork CFLAGS=-O0 "$@"; }
fresh_fork() {
    rm -rf fork run
    mkdir fork
    for part in Makefile minimal.c train.c model.h parts lib tools tests data; do cp -R "$root/$part" fork; done
}
apply() { (cd fork && git apply "$root/docs/forks/$1.patch"); }
# edit SED-SCRIPT [FILE]: it must change the file, by default model.h.
edit() { sed "$1" "fork/${2:-model.h}" >edited.h && unlike edited.h "fork/${2:-model.h}" && mv edited.h "fork/${2:-model.h}"; }
# train_with PROGRAM SWITCHES OUT OPTION...
train_with() {
    program=$1 switches=$2 out=$3
    shift 3
    # shellcheck disable=SC2086 # $shape is several words
    TRAIN_SWITCHES=$switches "$program" text.txt $shape --steps 60 --out "$out" "$@"
}
ablate() { build ablate TEXT="$work/text.txt" VARY="$1" SEEDS=1 ARGS="$2" OUT="$work/$3" >"$3.txt"; }
loss_in_row() { sed -n "$2p" "$1/log.csv" | cut -d , -f 5; }
losses_differ() { [ "$(loss_in_row "$1" '$')" != "$(loss_in_row "$2" '$')" ]; }

fresh_fork
build BIN="$work/stock"

# ---- Each patch alone, and then all of them

patches=$(cd "$root/docs/forks" && printf '%s\n' *.patch | sed 's/\.patch$//')
for name in $patches; do
    fresh_fork
    check "$name applies" apply "$name"
    check "$name compiles" "${CC:-cc}" -std=c11 -Werror=implicit -fsyntax-only fork/train.c
    [ "$name" = schedule-free ] ||
        check "$name touches model.h alone" test "$(grep '^+++' "$root/docs/forks/$name.patch")" = "+++ b/model.h"
done
for name in alibi qk-norm value-residual pool-mixer soft-cap z-loss; do
    check "$name is at most 32 lines" test "$(grep -c '^+[^+]' "$root/docs/forks/$name.patch")" -le 32
done
check "hybrid changes under 10 lines" test "$(grep -c '^[-+][^-+]' "$root/docs/forks/hybrid.patch")" -lt 10
check "an optimizer is one file and one line" equal \
    "$(git apply --numstat "$root/docs/forks/schedule-free.patch" | grep -v parts/schedule_free.h | xargs)" "1 0 train.c"

fresh_fork
for name in $patches; do check "$name applies on top of the others" apply "$name"; done
# With QUICK=1, as in CI, it leaves out the shell tests, which are of the commands more than of the model.
check "make test, with the gradient check, passes with all of them" build -j 2 test CFLAGS=-O1 ${QUICK:+SHELL_TESTS=}

# ---- Each fork works with every command

build
for fork in alibi:PENALTY=flat,alibi qk-norm:QK=raw,normed value-residual:VALUES=own,residual \
    pool-mixer:MIXER=attention,pool hybrid:STACK=uniform,hybrid shared-layers:WEIGHTS=separate,shared \
    experts:EXPERTS=dense,routed soft-cap:SCORES=uncapped,capped z-loss:LOSS=plain,z; do
    name=${fork%:*} axis=${fork#*:}
    switch=${axis%=*}=${axis#*,}
    check "$name trains" train_with fork/train "$switch" "$name.run" --stats
    check "$name resumes" fork/train resume "$name.run" --steps 70
    check "with its switch" grep -aq "$switch" "$name.run/state.safetensors"
    check "$name samples" fork/train sample "$name.run" --tokens 20
    check "$name is ablated" ablate "$axis" "$shape --steps 200" "$name"
    check "and has its row" grep -q "^|.*$switch.*| [-+]0" "$name.txt"
    check "and makes a difference" losses_differ "$name/${axis%,*},seed=1" "$name/$switch,seed=1"
    [ "$name" != z-loss ] || continue
    train=fork/train
    refuses 1 "$switch" export "$name.run" --hf exported
    train=./stock
    refuses 1 "$switch" sample "$name.run"
done
check "a hybrid's FLOPs are its own" grep -q 'Not equal:.* FLOPs' hybrid.txt
check "and so are those of experts" grep -q 'Not equal:.* FLOPs' experts.txt
check "shared weights save parameters, not FLOPs" grep -q 'Equal: tokens, FLOPs.* Not equal: parameters' shared-layers.txt
check "a fork records a number of its own" grep -q '^60,layer.1.expert.3,share_of_tokens,' experts.run/stats.csv
check "a penalty is not in the loss that is reported" equal \
    "$(loss_in_row z-loss/LOSS=z,seed=1 2)" "$(loss_in_row z-loss/LOSS=plain,seed=1 2)"
check "an optimizer is ablated" ablate --optimizer=adamw,free "$shape --steps 200 --cooldown 0" free
check "and learns" awk "BEGIN { exit !($(loss_in_row free/optimizer=free,seed=1 '$') < 3) }"

# ---- A switch that changes only training, and an optimizer, leave a model that any build opens

fresh_fork
check "z-loss applies" apply z-loss
check "and schedule-free" apply schedule-free
build LOSS=z
train_with ./stock "" base >/dev/null 2>&1
check "it is ablated from a trained model" ablate LOSS=plain,z "--init $work/base $recipe --steps 50" tuned
check "and makes a difference there" losses_differ tuned/LOSS=plain,seed=1 tuned/LOSS=z,seed=1
check "its model exports" fork/train export tuned/LOSS=z,seed=1 --hf z.hf
check "and the unedited program opens it" ./stock sample tuned/LOSS=z,seed=1 --tokens 5
train_with fork/train "" free.run --optimizer free >/dev/null 2>&1
check "as it does one from another optimizer" ./stock sample free.run --tokens 5
check "and scores it" ./stock eval free.run text.txt

check "a run keeps its own switch" fork/train resume tuned/LOSS=plain,seed=1 --steps 60
cp check.err resumed.err
check "and says so" grep -q 'LOSS=z does not apply to .*LOSS=plain' resumed.err
check "its source is the same" lacks 'other source' resumed.err
ablate BLOCK=parallel,sequential "--init $work/base $recipe --steps 50" overwritten 2>overwritten.err
check "a sweep stops if --init would make its variants one" test $? != 0
check "and names the switch" grep -q 'BLOCK=sequential does not apply' overwritten.err

# ---- Edits without a switch

fresh_fork
check "a constant of AdamW is edited" edit 's/beta1 = 0.9f/beta1 = 0.8f/' train.c
build
for run in 1 2; do train_with ./stock "" "before$run" --seed $run >/dev/null 2>&1; done
train_with fork/train "" after --seed 3 >/dev/null 2>&1
./stock resume before1 --steps 70 >/dev/null 2>&1
fork/train resume after --steps 70 >/dev/null 2>&1
check "a run is resumed under the edit" fork/train resume before2 --steps 70
cp check.err resumed.err
check "and says so" grep -q 'other source code' resumed.err
./stock compare before1 before2 after >compared.txt
check "compare keeps it apart from both" equal "$(grep -c '^| model.h=' compared.txt)" 3

check "the scores are edited" edit 's/^    return x;$/    return MIN(x, 0);/'
build
check "it trains" train_with fork/train "" clamped
check "with the edit" losses_differ clamped base
train=fork/train
refuses 1 'model.h' export clamped --gguf exported.gguf
train=./stock
refuses 1 'computes something else' sample clamped

# ---- Mistakes. They are all planted in one build, and the variable MISTAKE says which of them is made.

fresh_fork
for name in z-loss soft-cap schedule-free; do apply $name; done
cat >>fork/parts/shape.h <<'END'
static int mistake;
__attribute__((constructor)) static void choose_mistake(void) { mistake = atoi(getenv("MISTAKE")); }
END
: >mistakes
# plant WHAT PATTERN SED-SCRIPT [FILE]: the first failure of the check must match the pattern. In the script, WRONG
# stands for whether this is the mistake that is made.
plant() {
    number=$(($(wc -l <mistakes) + 1))
    echo "$number|$1|$2" >>mistakes
    check "$1 is planted" edit "$(printf %s "$3" | sed "s/WRONG/(mistake == $number)/g")" "${4:-}"
}
plant "a missing term in a backward" 'gradient of layer.3.up.bias' 's/return phi + x \* phi/return !WRONG * phi + x * phi/'
plant "a position that is a share of the length" 'evaluation computes other' \
    's/^ *memcpy(x, row(m->tokens.value.*/& if (WRONG) x[0] += (real)place \/ p->length;/'
plant "a position that forgets the cache" 'cached generation computes other' 's/p->position + place/!WRONG * &/'
plant "a sum shared among threads" 'threads compute other' \
    's/^ *add_column_sums(w.gain.gradient.data.*/real *d = w.gain.gradient.data; if (WRONG) { _Pragma("omp parallel for reduction(+:d[:n])") for (long i = 0; i < PIECES; i++) add_scaled(d, 1, row(pieces, i), n); } else &/'
plant "a backward that forgets to add" 'overwrites the gradient of layer.0' 's/\.plus = d_w,/.plus = WRONG ? (Matrix){0} : d_w,/'
plant "two tensors of one name" 'two tensors named layer.0.up.weight' 's/"down.weight"/WRONG ? "up.weight" : &/'
plant "a tensor that forward does not use" 'gradient of layer.3.spare is zero' \
    's/^ *w.norm = declare_norm.*/& if (WRONG) declare(m, name, "spare", BIAS, new_weight(m, 1, 1));/'
plant "a state of the model that is not saved" 'after a resume' \
    's/^ *add_column_sums(w.bias.gradient.data.*/& if (WRONG \&\& p->dropout == 0.1f) { static int calls; w.gain.gradient.data[0] += calls++; }/'

plant "a term in the held-out loss" 'evaluation reports a loss of' \
    's/ - target_logit/& + WRONG * 1e-4 * target_logit * target_logit/'
plant "a term in the training loss" 'training reports a loss of' 's/p->penalties.data\[t\] += Z/(WRONG ? p->losses : p->penalties).data[t] += Z/'
plant "a penalty with the wrong gradient" 'token_objective() gives a logit a slope' 's/1 + 2 \* Z_WEIGHT/1 + (2 - WRONG) * Z_WEIGHT/'
plant "a cap without its slope" 'rescore() gives a score of' 's/return 1 - y \* y/return 1 - !WRONG * y * y/'
plant "a score that depends on the pass" 'evaluation computes other' \
    's/^    return x;$/    return x + WRONG * (real)site.key \/ site.mixing->length;/'
plant "a switch for training that changes the model" 'LOSS is declared TRAINING_ONLY' \
    's/^    return logits;/    if (WRONG \&\& LOSS == Z) for (long t = 0; t < count; t++) row(logits, t)[1] += 1e-6; &/'

optimizer=parts/schedule_free.h
plant "an optimizer's state in a static" 'after a resume with free in a new process' \
    's/^#pragma omp for nowait/static real kept; if (WRONG) kept += weight;\
&/; s/weight \/ total\[j\]/weight \/ (WRONG ? kept : total[j])/' $optimizer
plant "a gradient that is not cleared" 'free does not clear the gradient' 's/gradient\[j\] = 0;/if (!WRONG) &/' $optimizer
plant "an update that every thread makes" 'with free, 3 threads give another' \
    's/^#pragma omp for nowait/if (WRONG) { _Pragma("omp critical") t->value.data[0] += 1; }\
&/' $optimizer
plant "other weights scored than saved" 'with free, the run reports a loss of' \
    's/^static Score score_windows.*/& if (WRONG \&\& lm->model.tensors->optimizer \&\& lm->model.tensors->optimizer->prepare) lm->model.tensors->optimizer->prepare(lm->model.tensors);/' lib/run/run.h

gradcheck() { MISTAKE=$1 build gradcheck BLOCK=parallel POS=learned MIXER=attention LOSS=z SCORES=capped; }
check "with no mistake the check passes" gradcheck 0
while IFS='|' read -r number mistake pattern; do
    gradcheck "$number" >wrong.txt 2>&1 </dev/null
    check "$mistake fails the check" test $? != 0
    grep -E 'FAIL|^train:' wrong.txt | head -n 1 >first.txt
    check "$mistake is named: $(cat first.txt)" grep -q "$pattern" first.txt
    check "$mistake is told on one screen" test "$(wc -l <wrong.txt)" -le 12
done <mistakes
report
