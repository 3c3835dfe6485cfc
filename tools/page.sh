#!/bin/sh
# sh tools/page.sh MODEL [FILE.html] writes one file that runs the model in a browser: see docs/page.md.
# It is page/page.html, then the files of `export --small`, then the scripts. All that comes from the model is in
# base64, so none of it can be taken for HTML.
set -eu
parts=$(dirname "$0")/page
train=${TRAIN:-$(dirname "$0")/../train}
fail() {
    printf 'make page: %s\n' "$*" >&2
    exit 1
}

# zsh and sh leave the ~ of MODEL=~/run as it is.
with_home() { case $1 in \~/*) printf %s "$HOME/${1#??}" ;; *) printf %s "$1" ;; esac }
model=$(with_home "${1:-}")
[ -n "$model" ] || fail "name a model, as in: make page MODEL=runs/names OUT=names.html"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
"$train" export "$model" --small "$work/small" >/dev/null

name=$(basename "$(CDPATH='' cd -- "$model" && pwd)")
out=$(with_home "${2:-$name.html}")
if [ -d "$out" ] || { [ -s "$out" ] && ! grep -q '<meta name="generator" content="train.c">' -- "$out"; }; then
    fail "$out exists, and is not an earlier page; choose another OUT"
fi

switches=$(LC_ALL=C grep -a -o '"switches":"[^"]*"' "$work/small/model.safetensors" | cut -d '"' -f 4)
for switch in $switches; do
    case $switch in
    BLOCK=parallel | BLOCK=sequential | BLOCK=neox | MIXER=attention) ;;
    POS=rotary | POS=sinusoidal | POS=learned | POS=none) ;;
    *) fail "$model has $switch, which a page cannot run. Send it as it is, with export --small FOLDER" ;;
    esac
done

bytes=$(($(cat "$work"/small/* "$parts"/* | wc -c) * 77 / 57)) # base64 makes a line of 77 bytes from 57
[ "$bytes" -le 100000000 ] ||
    fail "the page of $model would have $((bytes / 1000000 + 1)) MB, and the limit is 100 MB." \
        "Send it for llama.cpp, with export --gguf FILE"

# embed NAME FILE: in pieces that a browser can decode without a pause.
embed() {
    piece=0 size=$(wc -c <"$2")
    while [ $((piece * 1000000)) -lt $((size)) ]; do
        echo "<script type=\"text/plain\" data-file=\"$1\">"
        dd if="$2" bs=1000000 skip=$piece count=1 2>/dev/null | base64
        echo '</script>'
        piece=$((piece + 1))
    done
}

printf %s "$name" >"$work/name"
{
    cat "$parts/page.html"
    embed name "$work/name"
    embed tokenizer "$work/small/tokenizer.json"
    embed model "$work/small/model.safetensors"
    echo '<script>'
    cat "$parts/model.js" "$parts/page.js"
    echo '</script>'
} >"$work/page"
mkdir -p -- "$(dirname -- "$out")"
cp -- "$work/page" "$out"
tenths=$(((bytes + 99999) / 100000))
printf 'wrote %s, of %s MB. Open it in a browser, or send it to a friend.\n' "$out" "$((tenths / 10)).$((tenths % 10))"
