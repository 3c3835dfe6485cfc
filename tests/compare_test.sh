#!/bin/sh
# train compare: grouping, pairing, warnings and escaping.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"
head -c 4000 "$root/data/stories.txt" >text
tail -c 4000 "$root/data/stories.txt" >other
head -c 200 other >held

# run FOLDER SEED OPTION...
run() {
    folder=$1 own_seed=$2
    shift 2
    "$train" "${text:-text}" --val held --layers 1 --heads 1 --width 8 --context 8 --batch 8 --steps 20 --threads 1 \
        --out "$folder" --seed "$own_seed" "$@" >/dev/null 2>&1
}
compare() { "$train" compare "$@" >out 2>err; }
groups() { [ "$(grep -c '^|' out)" = $(($1 + 2)) ]; }

for seed in 1 2 3; do
    run "a$seed" "$seed" --save-every "$seed"0
    run "slow$seed" "$seed" --lr 1e-6
    run "far$seed" "1$seed" --lr 1e-6
    run "twin$seed" "$seed" --label "<b>&\"|$(printf '\033')"
done
run wide 1 --width 96
run pieces 1 --vocab 270
run broken 1 --lr 1e30
(text=other && run elsewhere 1)

compare a1 a2 a3 slow3 slow1 slow2
check "seeds and --save-every do not split groups" groups 2
check "a rate too low is worse" grep -Eq '^\| --lr=1e-06 +\| 3 .*\| worse' out
check "like runs give no warning" test ! -s err

compare a1 a2 a3 slow3 slow1 slow2 --json
paired_rightly() {
    awk 'function value(key) { match($0, "\"" key "\": [^,]*"); return substr($0, RSTART + length(key) + 4) + 0 }
        function far(a, b) { return (a - b) ^ 2 > 1e-12 }
        { n = split($0, runs, /"seed": /)
          for (i = 2; i <= n; i++) { split(runs[i], part, /: /); d[runs[i] + 0] += (NR == 1 ? -1 : 1) * part[2] } }
        NR == 2 { mean = (d[1] + d[2] + d[3]) / 3
          for (i = 1; i <= 3; i++) squares += (d[i] - mean) ^ 2
          right = !far(mean, value("difference")) && !far(4.302653 * sqrt(squares / 6), value("margin")) }
        END { exit !(right && NR == 2) }' out
}
check "the interval is that of the differences by seed, in any order" paired_rightly
check "JSON says null for what is unknown" grep -q '"difference": null' out

compare a1 a2 a3 far1 far2 far3
check "other seeds are compared unpaired" grep -q Welch out
compare a1 a2 a3 slow1 slow2
check "a missing seed is said" grep -q 'both groups have (2)' out
compare a1 wide
check "two single runs get a plain answer" grep -Eq "^(a1|wide) is the better model" out
check "under the names of their folders" equal "$(grep -Ec "^\| (a1|wide) +\| 1 " out)" 2
compare a1 wide pieces
check "one seed gives no verdict" grep -q 'too few seeds' out
check "the width is shown" grep -q -e '--width=96' out
check "what follows from the width is not" lacks '--ffn|--lr|nan' out

compare a1 a2 a3 twin1 twin2 twin3 --svg curves.svg
check "labels split runs that are otherwise the same" groups 2
check "a change without any effect is called so" grep -q 'has no effect here' out
check "no difference is within noise" grep -q 'within noise. The smallest difference' out
check "the table escapes a label" grep -Fq '<b>&"\|?' out
check "the picture escapes a label" grep -Fq '&#60;b&#62;&#38;' curves.svg
check "the picture has both charts" test "$(grep -Ec '>(tokens|seconds)<' curves.svg)" = 2
compare twin1 --json
check "JSON escapes a label" grep -Fiq '<b>&\"|\u001b' out
compare a1 twin2
check "a label alone does not split seeds" groups 1

compare a1 a1 a2 broken
check "a repeated seed is said" grep -q 'repeats seed 1' err
check "an unfinished run is said" grep -q 'broken is unfinished' err
check "and neither counts" grep -Eq '^\| a1 +\| 2 ' out
compare a1 elsewhere
check "other text with the same --val can be compared" lacks 'not comparable' out
check "other text splits groups" groups 2
compare a1 pieces
check "another tokenizer changes the unit" grep -q 'in bits per byte' out

plain() { "$train" "$@" --layers 1 --width 8 --context 8 --threads 1 >/dev/null 2>&1; }
plain text --steps 2 --vocab 270 --out brief
plain text --steps 9 --seed 2 --out longer
plain other --steps 9 --out apart
compare brief longer
check "steps, seed and tokenizer do not change what is scored" lacks 'not comparable' out
compare longer apart --json
check "other held-out text gets no verdict and no difference" grep -q '"difference": null.*"verdict": "not comparable"' out
compare longer apart
check "and the table says why" grep -q 'scored on other held-out text' out

head -c 500 text >little
plain little --steps 600 --lr 0.03 --dropout 0 --eval-every 20 --width 32 --out overfit
plain little --steps 600 --lr 1e-4 --dropout 0 --eval-every 20 --width 32 --out steady
compare steady overfit
check "a loss that turned up shows with the last" grep -q '| last ' out
check "and its tokens are not called equal" grep -q 'Not equal:.*tokens' out
compare overfit --json
# shellcheck disable=SC2016 # awk's fields
check "JSON has both" awk -F '"(loss|best_step|last_loss)": ' '{ exit !($4 + 0 < 600 && $5 + 0 > $3 + 0) }' out

compare a1 a2 a3 slow1 slow2 slow3 --csv
one=$(sed -n 3p out | cut -d , -f 9)
compare a1 a2 a3 slow1 slow2 slow3 twin1 twin2 twin3 --csv
check "two comparisons widen each interval to 97.5%" awk -v one="$one" -v two="$(sed -n 3p out | cut -d , -f 9)" \
    'BEGIN { exit !((two / one - 6.205347 / 4.302653) ^ 2 < 1e-8) }'
for seed in 1 2; do rm -rf start && cp -R "a$seed" start && run "tuned$seed" "$seed" --init start; done
compare tuned1 tuned2
check "other weights under one --init path split groups" groups 2

mkdir sweep
for rate in 1e-6 0.02 30; do for width in 8 16; do run "sweep/$width-$rate" 1 --width $width --lr $rate; done; done
compare sweep
check "a folder stands for its runs" groups 6
compare sweep --best-over lr
check "--best-over keeps each group's best" equal "$(grep -c '^| --width=.* --lr=0.02 ' out) $(grep -c '^|' out)" "2 4"
check "and is content with one in the middle" lacks edge err
compare sweep/*-1e-6 sweep/*-0.02 --best-over lr
check "the table says that the best is at an edge, and was picked on its own seeds" equal "$(grep -Ec 'at the edge|same seeds' out)" 3
compare sweep/*-1e-6 sweep/*-0.02 --best-over lr --csv
check "but warns of one at the edge" grep -q 'best at --lr 0.02, the edge' err
# 6 x (12 x 8^2 + 8 x 8 + 257 x 8) for each of 1,280 tokens
check "--csv has the costs, and a name that is no formula" grep -q "^\"'--width=8 --lr=0.02\",1,2920,22179840,[0-9.e-]*,[0-9]" out
refuses 2 'needs an option of training' compare sweep --best-over speed
refuses 1 'too few runs' compare sweep --scaling
for width in 4 8 16; do for steps in 30 100 300; do run "law/$width-$steps" 1 --width $width --steps $steps; done; done
compare law --scaling --json --svg law.svg
check "--scaling fits a law" grep -q '"alpha": [0-9].*"beta_interval": .*"held_out_error": 0\.' out
check "and draws it" grep -q FLOPs law.svg

refuses 1 'no finished run' compare broken
refuses 1 'no folder nowhere' compare a1 nowhere
refuses 1 'cannot write' compare a1 --svg nowhere/curves.svg
report
