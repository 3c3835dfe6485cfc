#!/bin/sh
# The commands and their options, driven from outside.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"
head -c 20000 "$root/data/stories.txt" >text.txt
tiny() { "$train" "$@" --layers 1 --heads 2 --width 32 --context 16 --batch 8 --threads 1; }
field() { sed "s/.*\"$1\": \([^,}]*\).*/\1/" ${2:+"$2"}; }
holds() { awk "BEGIN { exit !($1) }"; }

# Help and usage
"$train" --help >help.txt
for word in resume sample eval tokenize export compare bench --weight-decay --preset; do
    check "--help names $word" grep -q -e "$word" help.txt
done
"$train" sample --help >help.txt
check "sample --help has its own options" grep -q -e --top-p help.txt
"$train" --version >version.txt
check "--version gives the switches" grep -q 'BLOCK=.* POS=' version.txt
check "help is --help" equal "$("$train" help)" "$("$train" --help)"
refuses 2 'MODEL --prompt' sample run "Once upon"
refuses 2 'put several in a folder' text.txt --val a --val b
refuses 2 'give a text'
refuses 2 'nearest command is "sample"' smaple run
refuses 2 'nearest is --layers' text.txt --layer 2
refuses 2 'nearest is --temperature$' sample run --temp 1
refuses 2 'nearest is --batch$' text.txt --batch-size 2
refuses 2 '^train: --epochs is not an option of training; see [^ ]* --help$' text.txt --epochs 2
refuses 2 'nor a command; --help lists those$' generate run
refuses 2 'not an option of training' text.txt --top-k 2
refuses 2 'too few' eval
refuses 2 'needs a value' text.txt --steps
refuses 2 'needs a value' text.txt --out --steps 5
refuses 2 'takes no value' text.txt --raw=no
refuses 1 'missing.txt' missing.txt
refuses 2 'without a comma' text.txt --lr 0,001
for bad in --steps=10x --steps=1.5 --steps=0 --steps= --lr=nan --lr=inf --lr=-1 --width=0 --batch=1e30 --dropout=1; do
    refuses 2 "${bad%=*} must be a .*number from" text.txt "$bad"
done
refuses 2 'one of adamw\|muon' text.txt --optimizer sgd
refuses 2 'not both' text.txt --steps 5 --minutes 1
refuses 2 'at least 257' text.txt --vocab 100
refuses 2 'try --width 136 or --heads 1, 5, 13' text.txt --width 130 --heads 4
refuses 2 'even size' text.txt --width 12 --heads 4
refuses 1 'needs about .* GB of memory' text.txt --width 65536 --layers 1024 --context 1e7 --batch 1e6
# 5.278e13 weights, five times over: their values, gradients and two moments, and the best ones at the end.
refuses 1 'needs about 1055[0-9]{3}\.. GB' text.txt --width 65536 --layers 1024 --ffn 262144 --context 1 --batch 1 --threads 1
printf 'A very short text, of only sixty-odd bytes, and nothing else.\n' >short.txt
refuses 1 'too short.*--context 5 would do' short.txt --split end --steps 1
refuses 1 'too short.*--context 61 would do' short.txt --steps 1
: >empty.txt
refuses 1 'too short: it gives 0 tokens' empty.txt
check "refusals leave nothing behind" test ! -e runs

# Training
tiny text.txt --split end --steps 3e2 --label 'a <b> & "c"' >train.out 2>train.err
for file in model.safetensors state.safetensors tokenizer.json log.csv loss.svg; do
    check "the run folder has $file" test -s "runs/text/$file"
done
check "the start is described" grep -q 'parameters' train.err
check "progress has loss, speed and time" grep -q 'loss .* tokens/s .* left' train.err
check "the next commands are given" grep -q 'sample runs/text' train.err
check "the result is on standard output" grep -q '^held-out loss .* bits per byte' train.out
check "files get no escape codes" lacks "$(printf '[\033\r]')" train.out train.err
check "the label is escaped" grep -q 'a &#60;b&#62; &#38; &#34;c&#34;' runs/text/loss.svg
check "the log has a row a step" test "$(wc -l <runs/text/log.csv)" -eq 301
check "the loss falls from chance to under 2.6" \
    holds "$(sed -n 2p runs/text/log.csv | cut -d , -f 5) > 5 && $(tail -n 1 runs/text/log.csv | cut -d , -f 6) < 2.6"
check "a second run gets its own folder" tiny text.txt --steps 1
check "which is numbered" test -s runs/text-2/state.safetensors
check "an odd shape works" "$train" text.txt --width 50 --batch 1 --context 7 --ffn 3 --steps 3 --out odd
check "the least shape works" "$train" text.txt --layers 1 --width 2 --batch 1 --context 1 --steps 2 --out least
check "zero turns things off" tiny text.txt --steps 3 --dropout 0 --weight-decay 0 --warmup 0 --clip 0 --out zeros
check "and the first step has the full rate" equal "$(sed -n 2p zeros/log.csv | cut -d , -f 4)" "$(sed -n 3p zeros/log.csv | cut -d , -f 4)"
check "bf16, a window and Muon work" tiny text.txt --steps 3 --precision bf16 --window 4 --optimizer muon --out other
head -c 600 text.txt >small.txt
tiny small.txt --steps 400 --dropout 0 --lr 0.01 --out small >small.out 2>small.err
check "many passes are noticed" grep -q 'passes over the text' small.err
check "the summary says that held-out loss turned up" grep -q 'turned up after step' small.out
tiny small.txt --minutes 1e-4 --accumulate 20 --out timed >/dev/null 2>timed.err
check "a timed run notices its passes too" grep -q 'passes over the text' timed.err
refuses 1 'leaves nothing to train on' small.txt --val small.txt
tiny text.txt --steps 3 --lr 5 --out wild >/dev/null 2>wild.err
check "a result worse than chance is said to be" grep -q 'worse than guessing' wild.err
check "and a good one is not" lacks 'worse than guessing' train.err
mkdir -p books/old && cp text.txt books && cp text.txt books/old
refuses 1 'part of the text' books --out books
refuses 1 'part of the text' books --out books/old
check "a new folder among the text is fine" tiny books --steps 1 --out books/run
check "and resumes" "$train" resume books/run --steps 2
rate_of() { tiny text.txt --preset sprint --steps 1 --vocab 257 "$@" 2>&1 | sed -n 's/^plan.* rate \([^,]*\),.*/\1/p'; }
check "a preset keeps its rate for its own optimizer" equal "$(rate_of --optimizer muon)" "$(rate_of)"
check "and another optimizer gets its usual one" test "$(rate_of --optimizer adamw)" = 0.008

# The shape's options
# parameters OPTION...: at one layer of width 32, with two heads and 100 ids.
parameters() { tiny bench --vocab 100 --steps 1 --json "$@" | field parameters; }
check "a PaLM has no biases, one KV head and a gated FFN of 96" equal "$(parameters --like palm)" $((3200 + 64 + 32 * (96 + 3 * 96)))
check "a GPT-J has a head with a bias" equal "$(parameters --like gptj)" $((6500 + 128 + 32 * 384 + 128 + 32))
check "a given option wins over --like" equal "$(parameters --kv-heads 2 --like palm --ffn 0)" $((3200 + 64 + 32 * 128))
refuses 2 'make BLOCK=sequential' text.txt --like llama
refuses 2 'kv-heads 3 does not divide the 4 heads' text.txt --kv-heads 3
refuses 2 'norm rms contradicts --init' text.txt --init runs/text --norm rms
refuses 2 'rotary-share 0.5 contradicts --init' text.txt --init runs/text --rotary-share 0.5
refuses 2 'activation relu2 contradicts the run' resume runs/text --activation relu2
check "a shape with every option trains" tiny text.txt --like gptj --norm rms --kv-heads 1 --ffn 0 --steps 2 --out flavoured
check "resumes" "$train" resume flavoured --steps 4 --rotary-share 0.25 --ffn 0
check "is tuned" "$train" text.txt --init flavoured --steps 2 --rotary-share 0.25 --out retuned
check "and is of today's format" grep -aq '"format_version":"4"' flavoured/model.safetensors
"$train" compare runs/text runs/text-2 flavoured >table.txt 2>/dev/null
check "compare names the options" grep -q -e '--ffn=0 --kv-heads=1 --norm=rms --bias=ffn --head=untied --rotary-share=0.25' table.txt
for launcher in SLURM_STEP_NUM_TASKS PMI_SIZE; do
    env $launcher=2 "$train" text.txt 2>ranks.err
    check "several ranks without MPI are refused" grep -q 'make MPI=1' ranks.err
done

# eval
tail -c 2000 text.txt >held.txt
"$train" eval runs/text held.txt --json >eval.json
check "n tokens give n - 1 predictions" test "$(field tokens eval.json)" = 1999
check "eval agrees with the run's own result" holds "($(field loss eval.json) - $(awk 'NR == 1 { print $3 }' train.out))^2 < 1e-8"
check "bits per byte follow from the loss" holds "($(field bits_per_byte eval.json) * log(2) - $(field loss eval.json))^2 < 1e-20"
check "and so does perplexity" holds "(log($(field perplexity eval.json)) - $(field loss eval.json))^2 < 1e-20"
"$train" eval runs/text held.txt --json --window 1 >narrow.json
check "a window of one token predicts worse" holds "$(field loss narrow.json) > $(field loss eval.json)"
check "a longer context works with rotary" "$train" eval runs/text held.txt --context 64
refuses 1 'has 0 tokens' eval runs/text empty.txt
refuses 1 'no folder' eval nowhere held.txt

# sample
say() { "$train" sample runs/text --tokens 80 --threads 1 "$@" 2>say.err; }
say --seed 0 >first.txt && say --seed 0 >again.txt && say --seed 1 >other.txt
check "the same seed gives the same text" alike first.txt again.txt
check "another seed gives another" unlike first.txt other.txt
check "speeds are reported" grep -q 'prompt: .* tokens/s; generation: 80 tokens' say.err
"$train" sample runs/text --tokens 1 >/dev/null 2>say.err
check "one token has no rate of generation" grep -q 'generation: 1 token$' say.err
say --seed 0 --top-k 100000 >all.txt
check "top-k above the vocabulary is all tokens" alike first.txt all.txt
say --temperature 0 >greedy.txt && say --top-k 1 --seed 5 >top.txt && say --temperature 0 --draft small >drafted.txt
check "temperature 0 is greedy" alike greedy.txt top.txt
check "a draft leaves greedy text alone" alike greedy.txt drafted.txt
check "and its acceptance rate is reported" grep -q 'acceptance rate' say.err
check "output goes on past the context" test "$(say --raw | wc -c)" -eq 80
stop=$(say --raw --seed 3 | tr '\n' ' ' | awk '{ for (i = 3; length($i) < 3; i++); print $i }')
whole=$(say --raw --seed 3)
before_stop=${whole%%"$stop"*}
check "--stop ends just before its text" equal "$(say --raw --seed 3 --stop "$stop")" "$(printf %s "$before_stop")"
check "and so does the first of two" equal "$(say --raw --seed 3 --stop "$stop" --stop '@@')" "$(printf %s "$before_stop")"
say --prompt "$(printf 'Unseen: \320\226 \033[2J, and longer than the context')" >unseen.txt
check "a long prompt of unseen characters works" grep -q 'longer than the context.' unseen.txt
check "no escape code gets out" lacks "$(printf '\033')" unseen.txt
say --prompt 'a <b>' --attention heads.svg >/dev/null
check "--attention draws each head" test "$(grep -c 'layer 0, head' heads.svg)" = 2
check "a picture is drawn over an earlier one" say --prompt a --attention heads.svg
refuses 1 'held.txt exists, and is no picture of ours' sample runs/text --prompt a --attention held.txt
refuses 1 'held.txt exists, and is no picture of ours' compare runs/text --svg held.txt
refuses 2 'needs a --prompt' sample runs/text --attention heads.svg

# Tokenizers and --init
tiny text.txt --vocab 300 --steps 5 --out words >/dev/null 2>words.err
check "--vocab trains a tokenizer" grep -q 'vocabulary 300' words.err
"$train" eval words held.txt --json >words.json
check "its tokens are longer than bytes" holds "$(field tokens words.json) < 1700"
check "and bits per byte count bytes" holds "($(field loss words.json) * $(field tokens words.json) / $(field bits_per_byte words.json) / log(2) - 1998)^2 < 9"
{ head -c 18000 text.txt && yes zq | head -c 2000; } >marked.txt
tiny marked.txt --split end --vocab 400 --steps 1 --out marked >/dev/null 2>&1
check "the held-out text teaches it nothing" lacks zq marked/tokenizer.json
refuses 1 'another tokenizer' sample runs/text --draft words
refuses 2 '--width 64 contradicts --init' text.txt --init runs/text --width 64
refuses 2 '--context 32 contradicts --init' text.txt --init runs/text --context 32
check "--init takes a shorter context" "$train" text.txt --init runs/text --context 8 --steps 2 --out tuned
check "and starts from the model's loss" holds "$(sed -n 2p tuned/log.csv | cut -d , -f 5) < 3"

# bench
tiny bench --vocab 100 --steps 3 --json >bench.json
check "bench's figures agree" holds "($(field tokens_per_s bench.json) * $(field step_ms bench.json) / 128000 - 1)^2 < 1e-20"
check "its GFLOP/s count useful work" holds "($(field gflops bench.json) * 1e9 / $(field tokens_per_s bench.json) - 96000)^2 < 1e-6"
tiny bench --steps 3 --profile >profile.txt
check "--profile lists the operations" grep -q '^adamw ' profile.txt

# make shakespeare, from a local copy
fetch() { URL="file://$work/text.txt" FILE=fetched.txt sh "$root/data/shakespeare.sh"; }
if command -v curl >/dev/null; then
    fetch 2>fetch.err
    check "a download with the wrong sum is refused" grep -q 'wrong SHA-256' fetch.err
    check "and not kept" test ! -e fetched.txt
    SHA256=$( (sha256sum || shasum -a 256) <text.txt 2>/dev/null | cut -d ' ' -f 1)
    export SHA256
    check "one with the right sum works" fetch
    check "and is kept" cmp fetched.txt text.txt
fi
report
