#!/bin/sh
# Runs every line of the docs' sh blocks, page by page in a copy of the project, with its work cut down.
# PYTHON names the interpreter of `make test-peers`; hf, llama.cpp and Ollama are beside it.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"
unset MAKEFLAGS MAKELEVEL
PATH=$(dirname "$(command -v "${PYTHON:-python3}")"):$PATH
export SMOKE=1 CFLAGS=-O1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMP_WAIT_POLICY=passive # beside other tests, threads that spin take four times as long
build_each_once

mkdir project
for part in Makefile README.md model.h bench data docs experiments lib parts tests tools; do cp -R "$root/$part" project; done
cp "$root"/*.c project
cd project || exit 1
cp data/stories.txt gcide.txt
head -c 8000 data/stories.txt >book.txt
tail -c 2000 data/stories.txt >held-out.txt
mkdir moved && cp book.txt moved
grep -o '[A-Z][a-z][a-z][a-z]*' data/stories.txt | sort -u >names.txt
grep '^[A-Z][a-z ,.]*$' data/stories.txt | head -n 40 >sentences
{ echo 'Title;Review' && sed 's/^/Good;/' sentences; } >reviews.csv
{ echo 'question,answer' && sed 's/.*/What happened?,"&"/' sentences; } >answers.csv
sed 's/.*/{"story": "&"}/' sentences | gzip >stories.jsonl.gz
sed 's/the/да/g' book.txt | iconv -f UTF-8 -t WINDOWS-1251 >russian.txt

# shellcheck disable=SC2016 # Markdown's fences
commands_of() { sed -n '/^```sh/,/^```$/{/^```/!p;}' "$1" | sed 's/  *# .*//'; }
shortened() {
    sed -E -e 's/(--steps [0-9]+)00/\1/; s/--minutes [0-9. ]*[0-9]/--minutes 0.01/; s/(--tokens|-n) [0-9]{2,}/\1 4/' \
        -e '/^\.\/train.*--init/{s/ --minutes [0-9.]*//; s/$/ --steps 1 --batch 1 --context 64/;}' \
        -e '/^make ablate/{s/ARGS="[^"]*"//; s/$/ CFLAGS=-O0 SEEDS=2 ARGS="--steps 1 --layers 1 --width 16 --batch 1"/;}' \
        -e 's/^make run$/& ARGS="--minutes 0.01"/; s/^python bench\/generation/CFLAGS=-O0 &/' \
        -e '/^make bench/s/$/ CFLAGS=-O0 ARGS="1,2,16,8,2,257 --rounds 2 --modes eager"/; /^make bench /s/"$/ --matmul 64 64 64"/' \
        -e '/bench\/(generation|tokenizer).py/s/$/ --rounds 1/; /bench\/generation.py/s/$/ --models tiny/' \
        -e 's/^\.\/train bench.*/& --layers 1 --batch 1 --steps 1/' \
        -e 's/(\.\/(minimal|mine) [^ ]+\.txt)( [0-9]+)?( "[^"]*")?$/\1 2\4/'
}
run_line() { sh -c "$1" </dev/null; }

# A mirror may lack the chat model, and with QUICK=1 it takes too long. A small one of ours then stands in.
chat_model=HuggingFaceTB/SmolLM2-135M-Instruct
stand_in="make -s && TRAIN_SWITCHES=BLOCK=sequential ./train answers.csv --like llama --context 512 --layers 1 --batch 1 --steps 1 --out ours; ./train export ours --hf smol"
if [ -z "${QUICK:-}" ] && hf download $chat_model config.json >/dev/null 2>&1; then
    available() { cat; }
else
    [ -n "${QUICK:-}" ] || skip "$chat_model cannot be downloaded"
    check "a model stands in" sh -c "$stand_in"
    available() { sed "/hf download ${chat_model%/*}/d; s|$chat_model|smol|"; }
fi

# An Ollama of our own, on a free port of loopback, with its keys and models in our folder.
port=$("${PYTHON:-python3}" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
export OLLAMA_HOST="127.0.0.1:$port" OLLAMA_MODELS="$work/ollama" OLLAMA_NO_CLOUD=1
HOME=$work ollama serve >"$work/ollama.log" 2>&1 &
ollama=$!
trap 'kill $ollama; chmod -R u+w "$work"; rm -rf "$work"' EXIT
until grep -qs 'Listening on' "$work/ollama.log" || ! kill -0 $ollama; do sleep 1; done

for page in README.md docs/*.md; do
    rm -rf runs
    make -s >/dev/null
    commands_of "$page" | grep -vx 'make test' | shortened | available >"$work/lines" # CI starts with that one
    while IFS= read -r line; do check "$page: $line" run_line "$line"; done <"$work/lines"
done

# Every link to a file of ours leads to one.
broken_links() {
    grep -o '](\([^)#]*\)' "$1" | cut -c 3- | while read -r link; do [ -e "$root/$(dirname "$1")/$link" ] || echo "$link"; done
}
for page in README.md docs/*.md; do check "the links of $page: $(broken_links "$page")" [ -z "$(broken_links "$page")" ]; done
check "the README is within 100 lines" [ "$(wc -l <README.md)" -le 100 ]
report
