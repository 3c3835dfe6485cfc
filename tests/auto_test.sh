#!/bin/sh
# --preset auto: what it chooses, and that its choice can be repeated.
# shellcheck disable=SC2086 # lists of words
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
# auto RUN ARGUMENT...
auto() {
    folder=$1
    shift
    "$train" "$@" --preset auto --ngram-rows 999 --out "$folder" >"$folder.out" 2>"$folder.err"
}
repeat() { eval "$(cat "$1/command.txt") --out $1-again"; }

cp text.txt "it's a text.txt"
check "it trains" auto one "it's a text.txt" --steps 12
check "with bytes, tables and Muon" equal "$(chosen one "vocab ngrams match conv optimizer split")" "257 5 4 4 muon spread"
check "its first line names the preset" equal "$(head -n 1 one.err)" "preset  auto"
check "its command runs" repeat one
check "and gives the same weights" alike one/model.safetensors one-again/model.safetensors
check "it trains on three threads" auto three "it's a text.txt" --steps 12 --threads 3
check "to the same bytes" same_run one three
check "it samples" "$train" sample one --tokens 400
check "with a draft too" equal "$("$train" sample one --temperature 0 --tokens 300 --draft three 2>/dev/null)" \
    "$("$train" sample one --temperature 0 --tokens 300 2>/dev/null)"

hold stopped text.txt --preset auto --ngram-rows 999 --steps 300 --context 16 --batch 2 --text-share 0.5 --ngram-dropout 0.2
kill "$held"
release
check "a stopped run resumes" go_on stopped
auto unbroken text.txt --steps 300 --context 16 --batch 2 --text-share 0.5 --ngram-dropout 0.2
check "to the bytes of an unbroken one" same_run stopped unbroken
check "--text-share 0.5 keeps about half" near "$(sed -n 's/^text *\([0-9]*\) tokens.*/\1/p' unbroken.err)" 9000 1000

# ---- Given options win, and the rest fits around them
auto given text.txt --steps 2 --width 50 --ngrams 1 --context 40 --dropout 0.25 --optimizer adamw
check "given options stay" equal "$(chosen given "width ngrams context dropout optimizer ffn")" "50 1 40 0.25 adamw 100"
auto heads text.txt --steps 2 --heads 5
check "the width fits the heads" equal "$(chosen heads "heads width")" "5 40"
auto shared text.txt --steps 2 --kv-heads 3
check "and the heads the KV heads" equal "$(chosen shared "heads width")" "3 36"
check "with a given tokenizer" auto borrowed text.txt --steps 2 --tokenizer one
auto stock text.txt --steps 2 "--like=$("$train" export one --hf no 2>&1 | sed -n 's/.*with --like //p')"
check "the model that export asks for is exportable" "$train" export stock --hf stock-hf --gguf stock.gguf
check "its model can be tuned" "$train" text.txt --init one --steps 1 --out tuned
check "with the same text held out" equal "$(saved tuned text_checksum)" "$(saved one text_checksum)"
refuses 2 'no --preset but auto' text.txt --init one --preset coffee
check "so can its export" "$train" text.txt --init stock-hf --preset auto --steps 1 --out imported

# ---- Making a model better
tail -c 9000 "$root/data/stories.txt" >more.txt
check "more text, by --init" auto wider more.txt text.txt --init one --steps 12
check "keeps the model's optimizer and context" equal "$(chosen wider "optimizer context")" "$(chosen one "optimizer context")"
check "holds out nothing that the model has seen" lacks 'was trained on' wider.err
check "its command runs" repeat wider
check "and gives the same weights" alike wider/model.safetensors wider-again/model.safetensors
check "and it resumes" "$train" resume wider --steps 13
head -c 3000 text.txt >seen.txt
auto leaky more.txt --val seen.txt --init wider --steps 1
check "text that an earlier model of the line has seen is called so" grep 'was trained on [0-9]*% of the text that is held out' leaky.err

auto short seen.txt --steps 10 --batch 2 --weight-decay 0.05
cp -R short longer
check "more steps, by resume" "$train" resume longer --steps 300
check "bring dropout" test "$(chosen short dropout)" = 0 -a "$(chosen longer dropout)" != 0
check "and leave a typed value" equal "$(chosen longer weight-decay)" 0.05
repeat short >/dev/null 2>&1
"$train" resume short-again --steps 300 >/dev/null 2>&1
check "in a run that auto did not plan, nothing changes" equal "$(chosen short-again "dropout lr")" "$(chosen short "dropout lr")"

"$train" resume one text.txt more.txt 2>changed.err
check "the advice for a changed text works, and has all of it" eval "$(tail -n 1 changed.err) --steps 1 --out advised"

# ---- The kind and size of the text
tr -cs '[:lower:]' '\n' <text.txt | sort -u | head -n 100 >words.txt
auto words words.txt --lines
check "a list gets bytes, a short window and a new order" equal "$(chosen words "vocab window match shuffle")" "257 16 0 yes"
"$train" sample words --count 50 --against words.txt >words.out 2>words.err
check "most samples look like its lines" test "$(grep -Ecx '[a-z]{1,14}' words.out)" -ge 40
check "--against counts those that are" grep -q "^copied: $(grep -cFxf words.txt words.out) of 50 samples" words.err
"$train" sample unbroken --temperature 0.3 --tokens 200 >own.txt 2>/dev/null
"$train" sample unbroken --temperature 0.3 --tokens 200 --against own.txt >/dev/null 2>copied.err
check "a sample is all in its own copy" grep -q '^copied: 100.0% of the runs of 8 words' copied.err
"$train" sample unbroken --temperature 9 --top-k 8 --tokens 200 --against text.txt >/dev/null 2>copied.err
check "and noise is not in the text" grep -q '^copied: 0.0% of the runs' copied.err

check "a large text gets a BPE" auto large "$root/data/stories.plain.txt" --steps 1
check "and shorter n-grams" equal "$(chosen large "vocab ngrams")" "512 3"
tr -cd 'acgt' <"$root/data/stories.plain.txt" >bases && cat bases bases bases bases >dna.txt
auto dna dna.txt --steps 1
check "DNA on one line stays bytes" equal "$(chosen dna vocab)" 257
head -c 100 more.txt >scrap.txt
auto scrap text.txt --val scrap.txt --steps 12
check "a short --val changes no size" equal "$(chosen scrap "context width batch")" "$(chosen one "context width batch")"
awk '/^[A-Z][a-z ,.]*$/ { print "{\"question\": \"Say " NR "\", \"answer\": \"" $0 "\"}" }' text.txt >talk.jsonl
check "conversations train" auto talk talk.jsonl --steps 2
head -c 1500 text.txt >little.txt
check "a text of a page trains" auto little little.txt --minutes 600
check "with about a tenth held out" near "$(saved little final_tokens)" 170 90
check "and ends by steps" [ "$(saved little step)" = "$(saved little --steps)" ]
check "with the minutes as a cap" equal "$(chosen little minutes)" 600
check "it offers no resume" lacks resume little.err
cp -R little spent
check "more minutes" "$train" resume spent --minutes 700
cp check.err spent.err
check "get a notice" grep 'used up' spent.err
check "and change nothing" same_run little spent
auto little-2 little.txt --minutes 600 --seed 2
check "compare takes two seeds of auto by the clock as one group" equal "$("$train" compare little little-2 --csv | grep -c .)" 2
check "repeats bring dropout" [ "$(saved little --dropout)" != 0 ]
"$train" "$root/data/stories.txt" --preset auto --minutes 0.005 --out timed >timed.out 2>timed.err
check "a run by the clock ends" test $? = 0
check "and its command takes as many steps" grep -e "--steps $(rows timed)\$" timed/command.txt
check "it does not call its text used up" lacks 'used up' timed.err
check "the screen is plain" lacks '1 minutes|window 0|1 steps' timed.err words.err dna.err
check "and its sample has a heading" grep -q '^A sample' timed.out

odd=$(printf 'red\033[31m.txt')
cp little.txt "$odd"
auto odd "$odd" --steps 1
check "a name's escape never reaches the screen" lacks "$(printf '\033')" odd.err odd.out
check "and its command still runs" repeat odd

# ---- A sampled softmax
recipe="$tiny --batch 20 --vocab 600 --steps 60 --lr 0.01 --precision fp32"
"$train" text.txt $recipe --negatives 50 --out sampled >sampled.out 2>&1
"$train" text.txt $recipe --negatives 50 --threads 3 --out threaded >/dev/null 2>&1
"$train" text.txt $recipe --out exact >/dev/null 2>&1
last_loss() { awk -F , 'NR > 41 { total += $5 } END { print total / 20 }' "$1/log.csv"; }
check "it changes the weights" unlike sampled/model.safetensors exact/model.safetensors
check "but learns as much, within the spread of seeds" near "$(loss_of sampled)" "$(loss_of exact)" 0.15
check "and its training loss is on the same scale" near "$(last_loss sampled)" "$(last_loss exact)" 0.1
check "its held-out loss is exact" grep -q "^held-out loss $(printf %.4f "$(loss_of sampled)")" sampled.out
check "it does not depend on the threads" same_run sampled threaded
sample_every=1
hold halted text.txt $recipe --negatives 50
kill "$held"
release
go_on halted >/dev/null 2>&1
check "and resumes to the same bytes" same_run sampled halted
refuses 2 'cannot be used with --bias ffn' text.txt $recipe --negatives 50 --bias ffn

# A run that gets a new length keeps the rule for a large text.
auto ample "$root/data/stories.plain.txt" --steps 2 --negatives 50 --vocab 300 --context 16 --batch 1
check "a run by steps has the usual cooldown" equal "$(chosen ample cooldown)" 0.8
"$train" resume ample --minutes 0.9 --threads 1 >/dev/null 2>extended.err &
wait_until grep -q '^run ' extended.err
kill $!
wait $!
check "and with little time for its text, a shorter one" equal "$(chosen ample cooldown)" 0.6

# ---- The preset of a run that names none
preset_with() { "$train" little.txt "$@" 2>&1 | tee preset.err | sed -n '1s/^preset *//p'; }
check "is auto" equal "$(preset_with)" auto
check "which points to tuning once the text is used up" grep -q 'Write like a book' preset.err
check "which fits around other options" equal "$(preset_with --minutes 0.002 --context 8 --vocab 257 --lr 0.01 --batch 1)" auto
for option in --layers=1 --optimizer=adamw --like=palm --ngrams=2; do
    check "but with $option it is minute" equal "$(preset_with $option --minutes 0.001)" minute
done
check "and with --steps" equal "$(preset_with --steps 1)" minute
check "--init takes it too" equal "$(preset_with --init one --preset minute --minutes 0.001)" minute

# ---- What it says is true
check "the disk that it takes" near "$(sed -n 's/.* \([0-9]*\) MB of disk.*/\1/p' large.err)" "$(($(cat large/* | wc -c) / 1000000))" 1
sed -n 's/^  //p' one.err >offered
check "it offers two commands" equal "$(grep -c . offered)" 2
while read -r line; do check "$line works" eval "$line"; done <offered
check "and names the page" grep -q 'make page MODEL=one$' one.err
auto part "$root/data/stories.plain.txt" --steps 1 --text-share 0.25
check "a share of the text is announced" grep -q '25% of the text' part.err
report
