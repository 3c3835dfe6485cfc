#!/bin/sh
# What people do to a run while it trains, and what they see of it.
# shellcheck disable=SC2086 # $tiny and $recipe are lists of options
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
recipe="text.txt $tiny --steps 300"
same_model() { alike "$1/model.safetensors" "$2/model.safetensors" && equal "$(log_of "$1")" "$(log_of "$2")"; }
check "an unbroken run" "$train" $recipe --out whole
check "and another" "$train" text.txt $tiny --steps 5 --seed 2 --out newcomer

# ---- A run owns its folder, not the name
hold run $recipe
mv run renamed
cp -R newcomer run
release
check "a renamed run ends in its own folder" same_model whole renamed
check "and leaves the name's new owner alone" diff -r newcomer run
check "and says where it is" grep -aq "sample .*renamed --temperature" held.err
rm -r run

hold run $recipe
rm -r run
cp -R newcomer run
release
check "a deleted run ends with an error" equal "$ended $(grep -ac 'cannot write run/.*its folder is not there' held.err)" "1 1"
check "and leaves the name's new owner alone" diff -r newcomer run

hold swapped $recipe
cp newcomer/model.safetensors swapped/new && mv swapped/new swapped/model.safetensors
release
check "so does one whose model is replaced" equal "$ended $(grep -ac 'deleted or replaced' held.err)" "1 1"
check "which stays as the user left it" alike newcomer/model.safetensors swapped/model.safetensors
refuses 1 "another run's model" resume swapped
rm swapped/model.safetensors
check "without it, the run goes on from its state" go_on swapped
check "to the same end" same_model whole swapped

head -c 400 text.txt >little.txt
"$train" little.txt $tiny --steps 900 --lr 0.02 --dropout 0 --eval-every 25 --out overfit >summary 2>/dev/null
check "a run whose best model is an early one" grep "turned up" summary

# ---- The log is the user's
hold unlogged $recipe
rm unlogged/log.csv
release
check "a log that is deleted is written anew" same_model whole unlogged

hold half $recipe
kill "$held"
release
# resumes_with WHAT SED-SCRIPT: it edits the log.
resumes_with() {
    rm -rf again
    cp -R half again
    sed "$2" half/log.csv >again/log.csv
    check "a run resumes with $1" go_on again
    check "to the same weights" alike whole/model.safetensors again/model.safetensors
}
resumes_with "a log from a spreadsheet" "s/,/;/g; s/\\./,/g; s/\$/$(printf '\r')/; 1s/.*/My run\\
;;\\
&/; s/train_loss/Train_Loss/"
check "and loses no row" same_model whole again
check "and the edit is kept" grep -q "My run" again/edited-log.csv
resumes_with "rows lost" 3,9d
check "and compare takes it" "$train" compare again
resumes_with "an empty log" d
resumes_with "another file for a log" 's/.*/"hello/'
rm again/log.csv
check "or with none" "$train" resume again --steps 310

# ---- Only time spent working counts
hold paused text.txt $tiny --minutes 60
before=$(rows paused)
kill -s STOP "$held"
sleep 0.5 # the pause itself
kill -s CONT "$held"
kill "$held"
release
seconds_at() { sed -n "$(($1 + 1))p" paused/log.csv | cut -d , -f 3; }
check "a pause is not on a run's clock" near "$(seconds_at $((before + 1)))" "$(seconds_at "$before")" 0.4

# ---- What is reported belongs to the run as it stands
# Saves also come by the clock, so the last one before the kill is taken from the same run, stopped earlier.
sample_every=2
hold earlier text.txt $tiny --steps 5000 --eval-every 20
kill "$held"
release
sample_every=16
hold killed text.txt $tiny --steps 5000 --eval-every 20
kill -s KILL "$held"
release 2>/dev/null
cp earlier/state.safetensors killed
check "a kill leaves a model from after the last save" [ "$(saved killed step model)" -gt "$(($(saved killed step) + 10))" ]
steps=$(($(saved killed step) + 10))
check "it is resumed to an earlier end" go_on killed --steps $steps
check "and its model is from no later" [ "$(saved killed step model)" -le $steps ]
check "but the later one is not lost" ls killed/step-*-model.safetensors

# ---- Advice
"$train" text.txt $tiny --steps 3 --lr 1 --out high >/dev/null 2>high.err
refuses 1 "not finite.*lower --lr than 1e\+30" text.txt $tiny --lr 1e30 --out diverged
if [ "$(id -u)" != 0 ]; then
    mkdir -m 555 closed
    cd closed || exit
    "$train" ../text.txt $tiny 2>../closed.err
    cd ..
    check "a working folder that cannot be written" grep -q 'runs: Permission denied' closed.err
fi

# ---- Pictures and terminals
# shellcheck disable=SC2016
check "loss.svg shows the first steps" awk -F '[ML" ]+' '/^<path d="M[0-9.]* [0-9.]*[Lm].* stroke-width/ { curves++; if ($4 < 32) above = 1 }
    END { exit above || curves != 2 }' <whole/loss.svg
fits() { tr '\r' '\n' <"$1" | sed 's/.\[K//' | awk '{ lines++ } length($0) > 80 { print; wide = 1 } END { exit wide || !lines }'; }
for command in "" sample bench; do
    "$train" $command --help | sed "s|$train|./train|" >help.txt
    check "the help of [$command] fits 80 columns" fits help.txt
done
check "so do the opening lines" sh -c "head -n 6 high.err | grep -v ^variant | awk 'length(\$0) > 80 { exit 1 }'"
if script -qec true /dev/null </dev/null >/dev/null 2>&1; then
    ln -s "$train" t
    in_terminal() { script -qec "stty cols 80; ./t $*" /dev/null </dev/null | sed '/^held-out loss/,/^Next/{/^held-out/!d;}' >screen.txt; }
    in_terminal text.txt $tiny --steps 30 --lr 0.5 --out shown
    check "a run fits a terminal" fits screen.txt
    in_terminal compare whole overfit shown newcomer
    check "and so does a comparison" fits screen.txt
    check "with all its groups" grep -q '^4\.  ' screen.txt
fi
report
