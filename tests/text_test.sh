#!/bin/sh
# Text and tokenizer files as people have them, through `train tokenize`.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"

# reads_as FORMAT ARGUMENT...: the program reads the text that printf makes of FORMAT. Notices go to notices.txt.
reads_as() {
    # shellcheck disable=SC2059
    printf "$1" >wanted.txt
    shift
    "$train" tokenize "$@" >ids.txt 2>notices.txt && "$train" tokenize ids.txt --decode | cmp - wanted.txt
}
# gives IDS ARGUMENT...
gives() {
    ids=$1
    shift
    [ "$("$train" tokenize "$@" 2>notices.txt)" = "$ids" ]
}
# saved_as FORMAT WANTED: a file of these bytes is read as WANTED.
saved_as() {
    # shellcheck disable=SC2059
    printf "$1" >saved.txt
    check "reads $1" reads_as "$2" saved.txt
}
end='<|endoftext|>'

# Encodings and line ends
printf 'hi%s\n' "$end" >'a café.txt'
check "bytes are ids" gives '104 105 256 10' 'a café.txt'
saved_as '' ''
saved_as 'жук 语 🙂' 'жук 语 🙂'
saved_as '\357\273\277a\r\nb\rc\n' 'a\nb\nc\n'
saved_as '\377\376a\0\r\0\n\0=\330B\336' 'a\n🙂'
saved_as '\376\377\0a\4\66' 'aж'
saved_as 'a\0b\0\351\0' 'abé'
saved_as '\0a\0b\0\351' 'abé'
saved_as '\66\4\66\4 \0\66\4\66\4\66\4\n\0' 'жж жжж\n'
saved_as 'a caf\351 for 5\200, or é' 'a café for 5€, or é'
check "one notice of Windows-1252" grep -q 'saved.txt.* 2 bytes.*Windows-1252.*offset 5' notices.txt
printf '\357\273\277\0\377\r\n' >raw.bin
check "--raw changes nothing" reads_as '\357\273\277\0\377\r\n' raw.bin --raw
printf '\317\360\350\342\345\362 \354\350\360' >1251.txt
refuses 1 '1251.txt.*iconv.*--raw' tokenize 1251.txt
printf '\377\376a\0b' >cut.txt
refuses 1 'cut.txt.*UTF-16.*byte 4' tokenize cut.txt

# Binary files
printf '\37\213\10' >a.gz
refuses 1 'a.gz.*zcat' tokenize a.gz
printf 'BZh41AY&SY' >a.bz2
refuses 1 'a.bz2.*bzcat' tokenize a.bz2
printf '%%PDF-1.7\n' >a.pdf
refuses 1 'a.pdf is a PDF' tokenize a.pdf
printf 'PK\3\4' >a.docx
refuses 1 'a.docx.*zip' tokenize a.docx
printf 'one line\n\0and more' >zero.txt
refuses 1 'zero.txt.*zero bytes' tokenize zero.txt
refuses 1 'cannot read absent.txt' tokenize absent.txt

# Folders and pipes
mkdir -p books/b books/.git books/run empty
printf 1 >books/Z && printf 2 >books/a && printf 3 >books/b/x && printf 4 >books/c && : >books/d
printf no >books/.git/x && printf no >books/run/log.csv && : >books/run/state.safetensors
cp a.gz a.pdf books && ln -s .. books/b/loop && mkfifo books/pipe
check "a folder" reads_as "1${end}2${end}3${end}4" books
check "skipped files are counted" grep -q 'skipped 3 ' notices.txt
check "files in the order given" reads_as "4${end}1" books/c books/Z
refuses 1 'empty holds no text' tokenize empty
piped() { printf '{"body": "a"}\r\n' | reads_as "$@"; }
check "standard input" piped '{"body": "a"}\n' -
check "a pipe by name" piped '{"body": "a"}\n' /dev/stdin
check "JSON Lines from a pipe" piped a - --field body
piped_records() { printf '{"text": "a"}\n{"text": "b"}' | reads_as "a${end}b" -; }
check "and without --field" piped_records
saved_as '{"text": "a"}' '{"text": "a"}'
dd if=/dev/null of=huge.txt bs=1048576 seek=4000000 2>/dev/null # 4 TB of holes
refuses 1 'huge.txt.*memory' tokenize huge.txt

# JSON Lines
printf '%s\r\n' '{"text": "a\n\u00e9", "id": "x"}' ' ' '{"id": "y", "text": "b"}' >a.jsonl
check "JSON Lines" reads_as "a\\né${end}b" a.jsonl
check "--field" reads_as "x${end}y" a.jsonl --field id
cp a.jsonl lines.json && { echo && sed 's/}/} /' a.jsonl; } >lines.txt
check "JSON Lines named .json" reads_as "a\\né${end}b" lines.json
check "--field makes any named file JSON Lines" reads_as "x${end}y" lines.txt --field id
"$train" tokenize lines.txt >/dev/null 2>notices.txt
check "without it, a notice says that the file was read as text" grep -q 'plain text.*--field.*jsonl' notices.txt
refuses 1 'a.jsonl has no field "body".*--field.*text, id' tokenize a.jsonl --field body
for line in '{"text": "a"' '{"text": "a",}' '{"text": "\x"}' '{"text": "a"} b' '{"n": 01}' '{"n": 1.}' '{"n": 1e999}' \
    '{text: "a"}' '{"n": [1 2]}' '{"n": nul}' '{"text": "\u12"}'; do
    printf '{"text": "a"}\n%s\n' "$line" >bad.ndjson
    refuses 1 'bad.ndjson line 2 is not valid JSON' tokenize bad.ndjson
done
printf '[\n{"text": "a"}\n]\n' >array.jsonl
refuses 1 'array.jsonl line 1 .*one JSON object a line' tokenize array.jsonl
printf '{"n": %064d' 0 | tr 0 '[' >deep.jsonl
refuses 1 'deeper than 64' tokenize deep.jsonl

# Decoding
for id in 259 -1 1x 1,2 99999999999999999999; do
    echo "104 $id" >ids.txt
    refuses 1 "ids.txt: \"$id\".*0 to 258" tokenize ids.txt --decode
done
fails_on_closed_output() { ! "$train" tokenize a.jsonl >&-; }
check "a write error is noticed" fails_on_closed_output

# Training
printf 'abab abab cd' >ab.txt
check "--vocab" "$train" tokenize ab.txt --vocab 259 --out ab.json
check "a trained tokenizer" gives '258 32 258 32 99 100' ab.txt --tokenizer ab.json
"$train" tokenize ab.txt --vocab 999 --out all.json 2>notices.txt
check "a text too small for --vocab" grep -q 'only 262 ids' notices.txt
check "any bytes come back" gives '239 187 191 0 255 13 10' raw.bin --raw --tokenizer ab.json

# Other people's tokenizers
mkdir pair && printf 'abc ##%s' "$end" >abc.txt
echo '{"a": 0, "b": 1, "c": 2, "ab": 3, "bc": 4, "#": 5, "##": 6, "model": 7}' >pair/vocab.json
printf '#version: 0.2\r\na b\r\n# #\r\nb c\r\na b\r\n' >pair/merges.txt
for path in pair pair/vocab.json pair/merges.txt; do
    check "$path, where a repeated merge takes the later rank" gives '0 4 6 8' abc.txt --tokenizer $path
done
check "bytes without a token are counted" grep -q 'left out 1 byte ' notices.txt
mkdir model && cp pair/* model && echo '{}' >model/config.json
check "beside a model, a vocab gains no end token" gives '0 4 6' abc.txt --tokenizer model
echo '{"cb": 9, "<|endoftext|>": 8}' >model/added_tokens.json
check "added_tokens.json is read" gives '0 4 6 8' abc.txt --tokenizer model
echo '{"cb": 12}' >model/added_tokens.json
refuses 1 'added_tokens.json: the id of "cb"' tokenize abc.txt --tokenizer model
for option in add_prefix_space add_bos_token; do
    echo "{\"$option\": true}" >model/tokenizer_config.json
    refuses 1 "tokenizer_config.json.*$option" tokenize abc.txt --tokenizer model
done
refuses 1 'empty holds neither' tokenize ab.txt --tokenizer empty
sed 's/"normalizer": null/"normalizer": {"type": "NFC"}/' ab.json >nfc.json && printf 'e\314\201' >accent.txt
check "text not in NFC is kept" gives '101 204 129' accent.txt --tokenizer nfc.json
check "and noticed" grep -q 'NFC.*byte 1' notices.txt

# refuses_edit PATTERN OLD NEW
refuses_edit() {
    sed "s/$2/$3/" ab.json >edited.json
    refuses 1 "edited.json.*$1" tokenize ab.txt --tokenizer edited.json
}
refuses_edit WordPiece '"BPE"' '"WordPiece"'
refuses_edit byte_fallback '"BPE"' '"BPE", "byte_fallback": true'
refuses_edit ignore_merges '"BPE"' '"BPE", "ignore_merges": true'
refuses_edit dropout '"BPE"' '"BPE", "dropout": 0.1'
refuses_edit end_of_word_suffix '"BPE"' '"BPE", "end_of_word_suffix": "@"'
refuses_edit NFKC '"normalizer": null' '"normalizer": {"type": "NFKC"}'
refuses_edit Metaspace ByteLevel Metaspace
refuses_edit add_prefix_space '"add_prefix_space": false' '"add_prefix_space": true'
refuses_edit use_regex '"use_regex": true' '"use_regex": false'
refuses_edit lstrip '"lstrip": false' '"lstrip": true'
refuses_edit 'merge "a c"' '"a b"' '"a c"'
refuses_edit 'id of its own' '"ab": 257' '"ab": 1e18'
refuses_edit 'ends early' ']}}' ''
report
