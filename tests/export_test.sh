#!/bin/sh
# The export command, and what it must not overwrite. export_test.c has the variants and the import.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"

head -c 20000 "$root/data/stories.txt" >text.txt
tiny() { "$train" text.txt --layers 1 --width 16 --heads 2 --context 16 --steps 5 --threads 1 "$@"; }
check "a model trains" tiny --out run
check "one with a window trains" tiny --out windowed --window 4
cp -R run other

check "both formats at once" "$train" export run --hf out/hf --gguf out/deeper/model.gguf
check "the folder is a GPT-NeoX" grep -q GPTNeoXForCausalLM out/hf/config.json
check "its start token is the tokenizer's" grep -q '"bos_token_id": 256,' out/hf/config.json
check "which is the end of a text" grep -q '"bos_token": "<|endoftext|>"' out/hf/tokenizer_config.json
check "but an empty prompt stands for a line's end" grep -q '"bos_token_id": 10,' out/hf/generation_config.json
check "the file is GGUF" test "$(head -c 4 out/deeper/model.gguf)" = GGUF
check "an earlier export is replaced" "$train" export run --hf out/hf --gguf out/deeper/model.gguf
check "--gguf alone" "$train" export run --gguf alone.gguf
check "gives the same file" alike alone.gguf out/deeper/model.gguf
mkdir empty notes && echo mine >notes/.hidden
check "an empty folder is used" "$train" export run --hf empty

tiny --out extras --conv 2 --ngrams 2 --ngram-rows 16384 --match 3 >/dev/null 2>&1
refuses 1 'no --conv, --ngrams or --match.* --small FOLDER, or train with --like palm$' export extras --hf new
check "that refusal is short" test "$(wc -c <refusal.err)" -lt 200
(export TRAIN_SWITCHES=MIXER=gru && tiny --out recurrent >/dev/null 2>&1)
refuses 1 'MIXER=gru.* --small FOLDER$' export recurrent --hf new

check "a PaLM of 64 layers trains" tiny --like palm --layers 64 --steps 1 --out deep
refuses 1 'llama.cpp .*at most 63 layers' export deep --gguf deep.gguf
check "but has a folder" "$train" export deep --hf deep-hf

# What a download may hold in place of a model
cp -R out/hf pointer
printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 9\n' 0 >pointer/model.safetensors
refuses 1 'pointer/model.safetensors is a Git LFS pointer.*git lfs pull' sample pointer
refuses 1 'is a Git LFS pointer' tokenize pointer/model.safetensors
mkdir lora && echo '{}' >lora/adapter_config.json && : >lora/adapter_model.safetensors
refuses 1 'lora holds a LoRA adapter.*merge' sample lora
refuses 1 'lora holds a LoRA adapter' text.txt --init lora

# --small
bytes() { wc -c <"$1"; }
check "a model with tables is made small" "$train" export extras --small small
check "it is the model and the tokenizer" equal "$(echo small/*)" "small/model.safetensors small/tokenizer.json"
check "in a sixth of the bytes" test $((6 * $(bytes small/model.safetensors))) -lt "$(bytes extras/model.safetensors)"
check "older programs will refuse it" grep -aq '"format_version":"4"' small/model.safetensors
check "it keeps what it has seen, for --init" grep -aq '"seen":' small/model.safetensors
score() { "$train" eval "$1" text.txt --threads 1 --json | sed 's/.*per_byte": //; s/,.*//'; }
close() { awk -v a="$(score "$1")" -v b="$(score "$2")" 'BEGIN { exit !(a > 0 && a != b && (a - b) ^ 2 < 0.005 ^ 2) }'; }
check "it scores almost the same" close extras small
check "it is a draft" "$train" sample extras --draft small --tokens 5 --threads 1
check "and a start" "$train" text.txt --init small --steps 1 --threads 1 --out tuned
check "and a tokenizer" "$train" tokenize text.txt --tokenizer small
check "it is made small again" "$train" export small --small smaller
check "which changes nothing" diff -r small smaller
check "an earlier one of the same run is replaced" "$train" export extras --small smaller
refuses 1 'export of another model' export run --small smaller
check "a model without tables is made small" "$train" export run --small tableless
check "which exports as its run does" "$train" export tableless --gguf small.gguf
check "to the byte" alike small.gguf alone.gguf
refuses 1 'the model itself' export small --small small
refuses 1 'not empty' export extras --small other
refuses 1 'not an earlier export of this kind' export run --small out/hf
refuses 1 'not an earlier export of this kind' export run --hf both --small ./both

# --half
check "both formats in F16" "$train" export run --half --hf half --gguf half.gguf
check "the folder has no F32" lacks '"F32"' half/model.safetensors
check "the file is smaller" test "$(bytes half.gguf)" -lt $(($(bytes alone.gguf) * 2 / 3))
refuses 2 'half needs --hf' export run --half --small new

refuses 2 'needs --hf FOLDER, --gguf FILE' export run
refuses 2 'hf' export run --hf ''
refuses 2 'names a folder' export run --gguf new/
refuses 2 'names a folder' export run --hf new --gguf new
refuses 1 'the model itself' export run --hf ./run/
refuses 1 'the model itself' export out/hf --hf out/hf
refuses 1 'not empty' export run --hf other
refuses 1 'not empty' export run --hf notes --gguf new
refuses 1 'is a file' export run --hf text.txt
refuses 1 'is a file' export run --hf new --gguf text.txt/model.gguf
refuses 1 'not an earlier export' export run --hf new --gguf run/model.safetensors
refuses 1 'not an earlier export' export run --gguf out/hf/model.safetensors
refuses 1 'not an earlier export' export run --gguf notes
{ echo 'How it starts:' && head -c 200 alone.gguf; } >quoted.txt
refuses 1 'not an earlier export' export run --gguf quoted.txt
refuses 1 'sliding window' export windowed --hf new
check "a PaLM trains" tiny --like palm --out palm
check "and is exported" "$train" export palm --hf palm-hf --gguf palm.gguf
check "and comes back" "$train" eval palm-hf text.txt --threads 1
check "a GPT-J trains" tiny --like gptj --out gptj
refuses 1 'llama.cpp does not run a GPT-J' export gptj --hf new --gguf new.gguf
check "a shape of no family trains" tiny --norm rms --kv-heads 1 --rotary-share 0.5 --out nobody
refuses 1 'GPT-NeoX has no --kv-heads 1, --norm rms.*Cohere has no .*--rotary-share 0.5' export nobody --hf new
check "and one without an FFN" tiny --ffn 0 --out bare
refuses 1 'has no --ffn 0' export bare --hf new
refuses 1 'no folder' export absent --hf new
check "a refusal writes nothing" test ! -e new
check "the runs are as they were" diff -r run other

check "a model of other switches opens" "$train" sample out/hf --tokens 1
cp out/hf/config.json run
check "a run with a stray config.json is still a run" "$train" eval run text.txt --threads 1
printf x | dd of=other/model.safetensors bs=1 seek=8 conv=notrunc 2>/dev/null
refuses 1 'damaged' export other --hf new

# config PATTERN EDIT: after sed's EDIT of config.json, the folder is refused with PATTERN.
config() {
    sed "$2" out/hf/config.json >empty/config.json
    refuses 1 "$1" sample empty
}
config 'model_type gemma' 's/"gpt_neox"/"gemma"/'
config 'activation silu' 's/gelu_new/silu/'
config 'is_causal false' 's/{/{"is_causal": false,/'
config 'rope_type linear' 's/{/{"rope_parameters": {"type": "linear"},/'
sed 's/gelu_new/gelu_accurate/; s/{/{"rope_scaling": {"type": "default"}, "x": [NaN, -Infinity],/' out/hf/config.json >empty/config.json
check "other spellings of the same config open" "$train" sample empty --tokens 1
config 'activation relu' 's/gelu_new/relu/'
config 'not valid JSON' 's/}//'
for value in 0 -1 1.5 1e300 null '"16"'; do
    config 'hidden_size must be a whole number' "s/\"hidden_size\": 16/\"hidden_size\": $value/"
done
config 'does not divide' 's/_heads": 2/_heads": 3/'
config 'rotary_pct must be' 's/_pct": 1/_pct": 2/'
config 'odd part' 's/_pct": 1/_pct": 0.4/'
config 'rope_scaling' 's/{/{"rope_scaling": {},/'
config 'rope_type yarn' 's/{/{"rope_parameters": {"rope_type": "yarn"},/'
config 'attention_bias false' 's/{/{"attention_bias": false,/'
config 'add_cross_attention' 's/{/{"add_cross_attention": true,/'
config 'quantization_config' 's/{/{"quantization_config": {},/'
rm empty/model.safetensors
config 'pytorch_model.bin' ''

# Tasks of srun that are separate runs.
export SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1
refuses 1 'separate runs' text.txt --out task
way_round=$(grep -o 'env\( -u [A-Z_]*\)*' refusal.err)
# shellcheck disable=SC2086 # it is several words
check "the refusal's way round works" $way_round "$train" text.txt --width 16 --layers 1 --steps 1 --threads 1 --out task
report
