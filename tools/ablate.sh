#!/bin/sh
# `make ablate`: trains every combination in VARY with each of SEEDS seeds, and compares them. See docs/ablations.md.
# TEXT, VARY, SEEDS, ARGS, OUT, BEST_OVER, EQUAL and the fixed switches come in the environment. So do the switches' names (SWITCHES), the
# program's files (SOURCES), and the compiler with its flags (COMPILE).
set -f
say() { printf 'ablate: %s\n' "$*" >&2; }
refuse() { say "$@" && exit 2; }
sum() { cksum | cut -d ' ' -f 1; }
lower() { printf %s "$1" | tr '[:upper:]' '[:lower:]'; }
fixed_value() { eval "lower \"\${$1:-}\""; }
has_word() { case " $1 " in *" $2 "* | *" $2="*) ;; *) return 1 ;; esac }

# ---- What was asked for

[ -n "${TEXT:-}" ] || refuse 'give a text, as in: make ablate TEXT=book.txt VARY="BLOCK=parallel,sequential --lr=1e-3,3e-3"'
[ -f "$TEXT" ] || [ -d "$TEXT" ] || refuse "TEXT=$TEXT is not a file or folder"
: "${SWITCHES:?run this as make ablate}" "${ARGS:=}" "${VARY:=}" "${MAKE:=make}"
if has_word "$ARGS $VARY" --lr; then tunes='' usual_seeds=3; else tunes=yes usual_seeds=5; fi
: "${SEEDS:=$usual_seeds}"
case $SEEDS in *[!0-9]* | 0* | ?????*) refuse "SEEDS is a count from 1 to 9999, not \"$SEEDS\"" ;; esac
(eval "set -- $ARGS") 2>/dev/null || refuse "ARGS must be quoted as a shell would need it: $ARGS"
if [ -z "$VARY" ]; then
    [ -n "${BLOCK:-}" ] || VARY=BLOCK=parallel,sequential
    [ -n "${POS:-}" ] || VARY="$VARY POS=rotary,sinusoidal"
    [ -n "$VARY" ] || refuse "BLOCK and POS are both fixed, so give something to VARY"
fi
for own in --seed --out; do
    ! has_word "$ARGS $VARY" $own || refuse "the sweep sets $own itself; use SEEDS= for a count and OUT= for the folder"
done
case ${EQUAL:=} in
'' | parameters) ;;
flops) ! has_word "$ARGS $VARY" --minutes || refuse "EQUAL=flops sets the steps, so give no --minutes" ;;
seconds)
    ! has_word "$ARGS $VARY" --steps || refuse "EQUAL=seconds runs by the clock, so give --minutes and no --steps"
    has_word "$ARGS" --minutes || ARGS="--minutes 0.5 $ARGS"
    ;;
*) refuse "EQUAL is parameters, flops or seconds, not \"$EQUAL\"" ;;
esac
[ -z "${BEST_OVER:=}" ] || has_word "$VARY" "--${BEST_OVER#--}" || refuse "BEST_OVER=$BEST_OVER must be an option in VARY"
has_word "$ARGS $VARY" --steps || has_word "$ARGS $VARY" --minutes || has_word "$ARGS $VARY" --preset ||
    ARGS="--steps 500 $ARGS"
has_word "$ARGS $VARY" --preset || ARGS="--preset minute $ARGS"
fixed=
for name in $SWITCHES; do
    [ -z "$(fixed_value "$name")" ] || fixed="$fixed $name=$(fixed_value "$name")"
done

# A variant is one word, such as ,BLOCK=parallel,--lr=1e-3. The last thing in VARY changes fastest.
variants=, names=
for axis in $VARY; do
    name=${axis%%=*} values=${axis#*=}
    case $axis in
    *= | *=,* | *,,* | *, | "$name") refuse "\"$axis\" in VARY must be NAME=VALUE,VALUE or --option=VALUE,VALUE" ;;
    --*) ;;
    *)
        has_word "$SWITCHES" "$name" || refuse "$name in VARY is neither an --option nor a switch ($SWITCHES)"
        ! has_word "$fixed" "$name" || refuse "$name is both fixed and in VARY; leave one out"
        values=$(lower "$values")
        ;;
    esac
    ! has_word "$names" "$name" || refuse "$name is in VARY twice; give all its values at once"
    names="$names $name" values=$(printf %s "$values" | tr , ' ') seen='' longer=''
    for value in $values; do
        ! has_word "$seen" "$value" || refuse "$name has the value $value twice in VARY"
        seen="$seen $value"
        case $name in --*) ;; *) $MAKE -n "$name=$value" ARCH= OPENMP= CFLAGS= BIN=build/ablate/train >/dev/null || exit 2 ;; esac
    done
    for variant in $variants; do
        for value in $values; do longer="$longer ${variant%,},$name=$value"; done
    done
    variants=$longer
done

# ---- The folder, which holds runs of one text, one ARGS and one program

contents() { find -L "$(case $1 in (-*) printf ./ ;; esac)$1" -type f -exec cksum {} + | sort -k 3 | cut -d ' ' -f 1,2 | sum; }
# The files that options name, such as --val's and --init's.
# shellcheck disable=SC2120 # it sets its own
named_files() {
    eval "set -- $ARGS $(printf %s "$VARY" | sed 's/,/ --init /g')"
    for word in "$@"; do
        case ${before:-}=$word in --val=* | --init=* | --tokenizer=* | *=--val=* | *=--init=* | *=--tokenizer=*)
            [ ! -e "${word#--*=}" ] || echo "file $(contents "${word#--*=}") ${word#--*=}"
            ;;
        esac
        before=$word
    done
}
# shellcheck disable=SC2086 # $SOURCES is a list of files
settings="TEXT $(contents "$TEXT")
ARGS $ARGS
switches$fixed
EQUAL $EQUAL${EQUAL:+ $(printf '%s\n' "$variants" | awk '{ print $1 }')}
compiler $COMPILE
$(cksum $SOURCES | awk '{ print $3, $1 }')"
files=$(named_files)
: "${OUT:=runs/ablate-$(printf %s "$settings $files $VARY" | sum)}"
case $OUT in -*) OUT=./$OUT ;; esac
if [ -f "$OUT/settings.txt" ]; then
    changed=$(printf '%s\n' "$settings" | grep -Fvx -f "$OUT/settings.txt" | cut -d ' ' -f 1 | paste -s -d ' ' -)
    changed=$changed$(printf '%s\n' "$files" | awk 'NR == FNR { if ($1 == "file") sums[substr($0, length($2) + 7)] = $2; next }
        { name = substr($0, length($2) + 7) } name in sums && sums[name] != $2 { printf " %s", name }' "$OUT/settings.txt" -)
    [ -z "$changed" ] || refuse "$OUT holds a sweep from before a change to: ${changed# }. Undo that, or choose another OUT"
    files=$({ grep '^file ' "$OUT/settings.txt" || :; } && echo "$files")
fi

# The lock is a link that names its owner, so one that a killed sweep left can be told.
mkdir -p "$OUT/programs" || exit 1
owner=$(readlink "$OUT/.sweep")
[ -z "$owner" ] || kill -0 "$owner" 2>/dev/null || rm -f "$OUT/.sweep"
ln -s $$ "$OUT/.sweep" 2>/dev/null || refuse "$OUT is in use by another sweep; wait for it, or choose another OUT"
trap 'rm -f "$OUT/.sweep"' EXIT

# A shell handles a signal only between commands, or in `wait`. So runs go in the background.
stop() {
    [ -z "$!" ] || { kill $! 2>/dev/null && wait $!; }
    say "$1; the same command goes on from here"
    exit "$2"
}
trap 'stop interrupted 130' INT
trap 'stop stopped 143' TERM HUP
logged() {
    "$@" >"$OUT/latest.log" 2>&1 &
    wait $!
}

# Sets the variant's $switches, $options, $program and $folder, to which a seed's number is added.
choose() {
    switches='' options=''
    for word in $(printf %s "$1" | tr , ' '); do
        case $word in
        --raw=no) ;;
        --raw=yes) options="$options --raw" ;;
        --*) options="$options $word" ;;
        *) switches="$switches $word" ;;
        esac
    done
    program=$OUT/programs/train$(printf %s "$fixed$switches" | tr ' =' '--')
    plain=$(printf %s "$1" | sed 's/,--/,/g; s/^,//')
    folder=$(printf %s "$plain" | tr -c 'A-Za-z0-9=,.+_-' _ | cut -c 1-200)
    [ "$folder" = "$plain" ] || folder=$folder-$(printf %s "$plain" | sum)
    matched=$OUT/programs/$folder.equal usual_rate=$OUT/programs/$folder.rate rates=$OUT/rates/$folder
    folder=$OUT/$folder,seed=
    [ ! -f "$matched" ] || options="$options $(cat "$matched")"
}

# start OPTION...: trains the chosen variant.
start() { eval "logged \"\$program\" $ARGS \$options \"\$@\" -- \"\$TEXT\""; }

# A run that diverged is a result, and the sweep goes on. Any other failure ends it.
end_unless_diverged() {
    grep -q 'is not finite' "$OUT/latest.log" && return
    tail -n 3 "$OUT/latest.log" >&2
    exit "$1"
}

# cost_of KEY OPTION...: from a trial of a few steps.
cost_of() {
    key=$1
    shift
    rm -rf "$OUT/programs/trial"
    start "$@" --lr 1e-6 --out "$OUT/programs/trial" || end_unless_diverged $?
    cost=$("$program" compare --json "$OUT/programs/trial" | sed "s/.*\"$key\": \([^,]*\),.*/\1/")
}

# Writes the option that gives the chosen variant the first one's cost: an --ffn, in which parameters are linear, or --steps.
# shellcheck disable=SC2086 # $short is a list of words
match_cost() {
    cost_of "$EQUAL" $short
    : "${wanted:=$cost}"
    if [ "$cost" = "$wanted" ]; then match=
    elif [ "$EQUAL" = flops ]; then
        steps=$(printf '%s\n' "$ARGS" | sed -n 's/.*--steps[ =]*\([0-9.e]*\).*/\1/p')
        [ -n "$steps" ] || refuse "EQUAL=flops needs the first variant's --steps in ARGS"
        match=$(awk "BEGIN { printf \"--steps=%.0f\", $steps * $wanted / $cost }")
    else
        cost_of parameters $short --ffn 1
        least=$cost
        cost_of parameters $short --ffn 2
        match=$(awk "BEGIN { ffn = 1 + ($wanted - $least) / ($cost - $least); if (ffn >= 0.5) printf \"--ffn=%.0f\", ffn }")
        [ -n "$match" ] || refuse "$variant has more parameters than the first variant with any --ffn; put it first"
    fi
    echo "$match" >"$matched"
}

# ---- One build serves every variant: its switches are variables, and TRAIN_SWITCHES gives those of a new model

say building
build=build/ablate/$(printf %s "$OUT" | sum)/train
# shellcheck disable=SC2046,SC2086 # lists of words
$MAKE -s $(printf '%s= ' $SWITCHES) BIN="$build" >&2 || exit
rm -f "$OUT/programs/any-model" && cp "$build" "$OUT/programs/any-model" || exit

# The chosen variant's program is a script that starts that build with its switches.
write_program() {
    list=$fixed$switches
    cat >"$program" <<END && chmod +x "$program"
#!/bin/sh
TRAIN_SWITCHES='${list# }' exec "\${0%/*}/any-model" "\$@"
END
}

# ---- Try each variant for a few steps, so that mistakes show before the long work, and to see how long that will take

# last_value OPTION: what the chosen variant is given for it.
last_value() { printf ' %s\n' "$ARGS $options" | sed -n "s/.* $1[ =] *\([a-z0-9.+-]*\).*/\1/p"; }

# Those of one whole run, from the trial that has just ended: its start and end once, and its median step for each step.
seconds_of_run() {
    minutes=$(last_value --minutes) steps=$(last_value --steps) preset=$(last_value --preset)
    [ "$preset$steps$minutes" != auto ] || minutes=1
    [ -n "$steps" ] || steps=$(sed -n "s/.*{\"$preset\",.* steps=\([0-9]*\).*/\1/p" lib/run/presets.h)
    awk -F , 'NR > 2 { print $3 - before } { before = $3 }' "$OUT/programs/trial/log.csv" | sort -n |
        awk -v minutes="$minutes" -v steps="${steps:-2000}" -v once="$1" 'NR <= 2 { step = $1 }
            END { printf "%.0f\n", minutes ? 60 * minutes : once + 1.1 * steps * step }'
}

total=0 seconds=0 short='--steps 4'
! has_word "$ARGS $VARY" --minutes || short='--minutes 1e-4'
# shellcheck disable=SC2086 # lists of words
for variant in $variants; do
    choose "$variant"
    total=$((total + SEEDS))
    write_program || exit
    case $EQUAL in parameters | flops) rm -f "$matched" && choose "$variant" && match_cost ;; esac
    [ ! -d "$folder$SEEDS" ] || continue
    rm -rf "$OUT/programs/trial"
    began=$(date +%s)
    start $short --out "$OUT/programs/trial" || end_unless_diverged $?
    ! grep ' does not apply to ' "$OUT/latest.log" >&2 || refuse "with --init, only a TRAINING_ONLY switch can differ from the model's"
    runs=$SEEDS
    if [ -n "$tunes" ] && [ ! -f "$rates/best" ]; then
        runs=$((runs + 4))
        sed -n 's/^plan .* rate \([^,]*\),.*/\1/p' "$OUT/latest.log" >"$usual_rate" || exit
    fi
    seconds=$((seconds + runs * $(seconds_of_run $(($(date +%s) - began)))))
done
rm -rf "$OUT/programs/trial"
printf '%s\n' "$settings" "$files" | sort -u >"$OUT/settings.new" && mv "$OUT/settings.new" "$OUT/settings.txt" || exit
if [ $seconds -lt 90 ]; then length="$((seconds / 10 * 10 + 10)) seconds"; else length="$(((seconds + 30) / 60)) minutes"; fi
say "$total runs${tunes:+, after a few for the rate of each variant}; this will take about $length"

# finish RUN OPTION...: trains the chosen variant in that folder, or goes on there. It fails if the run diverged.
threads=$(printf '%s\n' "$ARGS" | sed -n 's/.*--threads[ =]*\([0-9][0-9]*\).*/--threads=\1/p')
finish() {
    run=$1
    shift
    # shellcheck disable=SC2046,SC2086 # lists of words
    if [ -f "$run/diverged" ]; then :
    elif [ -f "$run/state.safetensors" ]; then
        logged "$program" resume $threads $(printf '%s\n' $options | grep '^--threads=') -- "$run" "$TEXT"
    else start "$@" --out "$run"
    fi || { end_unless_diverged $? && mv "$OUT/latest.log" "$run/diverged"; }
    [ ! -f "$run/diverged" ]
}

# ---- Each variant gets its own rate, so that none loses only because the rate suited another

# try_rate POWER: a run on seed 0, at the usual rate times 2^POWER. It keeps the best so far in $best and $best_rate.
try_rate() {
    rate=$(awk -v power="$1" '{ printf "%.3g", $1 * 2 ^ power }' "$usual_rate")
    say "finding the rate of ${rates##*/}: $rate"
    finish "$rates/lr=$rate" --seed 0 --lr "$rate" || return 0
    loss=$("$program" compare --json -- "$rates/lr=$rate" | sed 's/.*"loss": \([^,]*\), "deviation".*/\1/')
    [ -n "$loss" ] || exit 1
    if awk -v loss="$loss" -v least="$least" 'BEGIN { exit !(least == "" || loss + 0 < least + 0) }'; then
        least=$loss best=$1 best_rate=$rate
    fi
}

for variant in $variants; do
    choose "$variant"
    if [ -z "$tunes" ] || [ -f "$rates/best" ]; then continue; fi
    least='' best=-1 best_rate=$(cat "$usual_rate") lowest=-1 highest=1
    for power in 0 -1 1; do try_rate $power; done
    while [ "$best" = $highest ] && [ $highest -lt 8 ]; do try_rate $((highest += 1)); done
    while { [ "$best" = $lowest ] || [ -z "$least" ]; } && [ $lowest -gt -8 ]; do try_rate $((lowest -= 1)); done
    case $best in 8 | -8) : >"$rates/at-edge" ;; esac
    echo "$best_rate" >"$rates/best.new" && mv "$rates/best.new" "$rates/best" || exit
done

# ---- Seeds are the outer loop, so that a slow spell of the machine falls on all variants alike

set --
seed=1 number=0 notes='' found=''
while [ $seed -le "$SEEDS" ]; do
    for variant in $variants; do
        choose "$variant"
        number=$((number + 1))
        say "run $number of $total: ${folder##*/}$seed"
        [ -z "$tunes" ] || options="$options --lr=$(cat "$rates/best")"
        [ $seed != 1 ] || [ -z "$tunes" ] || found="$found${found:+, }$(cat "$rates/best")"
        [ $seed != 1 ] || [ ! -f "$rates/at-edge" ] || notes="$notes- ${rates##*/}: its best rate is the last that was tried.
"
        if finish "$folder$seed" --seed $seed; then set -- "$@" "$run"; else
            say "$run diverged, so it is left out"
            notes="$notes- ${run##*/} diverged and is left out, so its variant looks better than it is.
"
        fi
    done
    seed=$((seed + 1))
done
rm -f "$OUT/latest.log"
[ $# -gt 0 ] || { say "every run diverged; try a lower --lr" && exit 1; }
"$program" compare --svg "$OUT/compare.svg" ${BEST_OVER:+--best-over "$BEST_OVER"} -- "$@" || exit
printf %s "$notes"
if [ -n "$tunes" ]; then echo "Each variant has its own best learning rate ($found), to a factor of 2, found on seed 0, which is not in the table."
elif [ -z "$BEST_OVER" ]; then echo "The learning rates were given, and not tuned: a variant may lose only because its rate suits it less."
fi
echo "All runs had $ARGS; a longer or larger run may rank the variants otherwise."
say "the curves are in $OUT/compare.svg"
