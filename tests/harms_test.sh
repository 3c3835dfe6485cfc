#!/bin/sh
# Nothing of a user's is harmed, and what a run reports is true of its saved model.
# shellcheck disable=SC2086 # $tiny is a list of options
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
# run RUN ARGUMENT...
run() {
    folder=$1
    shift
    "$train" "$@" --out "$folder" >"$folder.out" 2>"$folder.err"
}
reported() { near "$(loss_of "$@")" "$(saved "$1" final_loss)" 1e-5; }

# ---- Runs
run timed text.txt --minutes 0.003 --ngram-rows 99
just_more=$(awk -v s="$(saved timed seconds)" -v m="$(saved timed --minutes)" 'BEGIN { printf "%.9f", (s / 60 > m ? s / 60 : m) + 1e-7 }')
check "a run by the clock is resumed for next to no time" "$train" resume timed --minutes "$just_more"
check "and still loads" "$train" resume timed --steps $(($(rows timed) + 1))

run one text.txt $tiny --steps 20
run two text.txt $tiny --steps 30 --weight-decay 0.2
cp -R one mixed && cp two/model.safetensors mixed
refuses 1 "another run's model" resume mixed
rm mixed/model.safetensors
check "a finished run gets its model back from its state" "$train" resume mixed
check "and reports that one's loss" reported mixed

echo mine >one/stats.csv
refuses 1 'already holds a stats.csv' resume one --steps 21 --stats
cp -R one ss && mv ss/state.safetensors ss/.starting
refuses 1 'is or holds ss' text.txt --init ss --out ss
check "and the model stays" alike one/model.safetensors ss/model.safetensors

mkdir notes && cp text.txt notes/a.txt && echo first >notes/b.log && echo last >notes/c.txt
run noted notes $tiny --steps 2
echo second >>notes/b.log
refuses 1 'notes/b.log: the text has changed' resume noted --steps 3

# ---- Pictures and exports
echo '<svg xmlns="http://www.w3.org/2000/svg"/>' >mine.svg
refuses 1 'no picture of ours' compare one --svg mine.svg
refuses 1 'no picture of ours' sample one --prompt a --attention mine.svg

"$train" export one --hf hf >/dev/null && echo mine >hf/README.md && cp -R hf before
mkdir hf/config.json.partial # the last file cannot be written
refuses 1 'cannot write hf/config.json' export two --hf hf
rmdir hf/config.json.partial
check "an export that fails leaves the earlier one whole" diff -r before hf
mkdir stopped && : >stopped/model.safetensors.partial
check "and one that was stopped can be made again" "$train" export one --small stopped

# ---- Names
bytes=$(printf 'caf\351\302\233.txt')
if cp text.txt "$bytes" 2>/dev/null; then
    run latin "$bytes" $tiny --steps 2
    check "a name that is not UTF-8 is found again" "$train" resume latin --steps 3
    check "and its command works" eval "$(cat latin/command.txt) --out latin-again"
else skip "this file system takes only UTF-8 names"; fi
cp text.txt ./-text
"$train" $tiny --steps 2 --out -run -- -text >/dev/null 2>dash.err
check "a name may start with a dash" eval "$(cat ./-run/command.txt) --out dash-again"
check "in the commands that are offered too" eval "$(grep '^  .* resume ' dash.err || echo false)"
long=$(printf '%0200d' 0)
mkdir "$long" && for n in $(seq 25); do sed -n "${n}p;$((n + 25))p" text.txt >"$long/$n.txt"; done
run many "$long"/*.txt $tiny --steps 2
check "a command of over 4,096 bytes works" eval "$(cat many/command.txt) --out many-again"
check "to the same model" alike many/model.safetensors many-again/model.safetensors

printf '{"text": "a\\u001b[2J", "x\\ny\\u009b": 1}\n' >odd.jsonl
"$train" eval one odd.jsonl --per-token tokens.csv >/dev/null 2>odd.err
check "a field's name stays on its line" equal "$(grep -c . odd.err)" 1
check "and controls stay text" lacks "$(printf '\033|\302\233')" odd.err tokens.csv

# ---- A reported loss belongs to the saved model, and to a fixed text
tr -cs '[:lower:]' '\n' <text.txt >words.txt
tr -d '",' <text.txt | awk 'BEGIN { print "id,Line" } NF { print NR "," $0 }' >lines.csv
sed '1s/.*/question,answer/' lines.csv >chats.csv
tail -c 900 "$root/data/stories.txt" >val.txt
number=0
for case in text.txt "words.txt --lines" "lines.csv --field Line" chats.csv "text.txt --val val.txt" "text.txt --split end" \
    "text.txt --split none" "text.txt --vocab 300 --text-share 0.5"; do
    number=$((number + 1))
    run "r$number" $case $tiny --steps 5 --seed $number
    check "eval gives what a run on $case reported" reported "r$number"
done
check "whatever the steps, the shape and the seed" equal "$(saved r1 scored) $(saved r1 final_tokens)" "$(saved two scored) $(saved two final_tokens)"
run piped - $tiny --steps 5 <text.txt
refuses 1 'from a pipe.*--held-out' eval piped
check "a text from a pipe is given again" reported piped --held-out text.txt
check "eval reads a list as the run did" equal "$(loss_of r2 words.txt)" "$(loss_of r2 words.txt --lines)"
check "and a column" equal "$(loss_of r3 lines.csv)" "$(loss_of r3 lines.csv --field Line)"
check "and takes a file of another kind too" "$train" eval r3 val.txt
run noisy text.txt $tiny --steps 300 --eval-every 1 --lr 0.03
check "no run keeps weights that are worse than its last" awk -v kept="$(saved noisy final_loss)" -v last="$(saved noisy last_loss)" \
    'BEGIN { exit !(kept > 0 && kept <= last) }'

"$train" export r1 --small sent >/dev/null
run same text.txt --init sent --steps 1 --lr 1e-12
check "the same weights give the same number" near "$(saved same final_loss)" "$(saved r1 final_loss)" 1e-5
run spent text.txt --init r7 --steps 1
check "where nothing is unseen, no loss is called held-out" grep -q '^training loss' spent.out
cat val.txt text.txt >with-val.txt
run clean with-val.txt --val val.txt $tiny --steps 1
check "a copy of --val is not trained on" grep -q '^text *20k tokens' clean.err
run leaky with-val.txt --val val.txt --init r1 --steps 1
check "a --val that is unseen gets no warning" lacks warning leaky.err clean.err
{ cat val.txt && head -c 200 text.txt; } >mostly-new.txt
run leaky-too lines.csv --val mostly-new.txt --init r7 --steps 1
check "and one that was seen in part does" grep -q 'warning.*trained on' leaky-too.err

# ---- --against
printf 'id,Town\n1,Oslo\n2,Bern\n' >towns.csv
awk 'BEGIN { print "id,Town"; for (i = 0; i < 99; i++) print i ",Oslo" }' >same.csv
run towns same.csv --field Town $tiny --steps 150 --lr 0.02
"$train" sample towns --count 5 --temperature 0 --against towns.csv 2>against.err >/dev/null
check "--against reads as the run did" grep -q 'copied: 5 of 5' against.err
awk 'BEGIN { for (i = 0; i < 40; i++) printf "天地玄黄宇宙洪荒日月盈" }' >chinese.txt
run chinese chinese.txt $tiny --steps 300 --lr 0.02 --dropout 0
"$train" sample chinese --prompt 天 --tokens 60 --temperature 0 --against chinese.txt 2>against.err >/dev/null
check "and counts characters where there are no words" grep -q 'copied: 100.0% of the runs' against.err
report
