#!/bin/sh
# Tables, lists and conversations as people save them; held-out text; sampling and chatting.
# shellcheck disable=SC2086 # $tiny is a list of options
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
cp -R "$root/tests/cases/records" "$root/tests/cases/chat" "$root/tests/cases/faults" .
ids() { "$train" tokenize "$@" 2>notices.txt; }
# gives TEXT ARGUMENT...: the text that is read, with a bar between documents and brackets for ChatML's marks.
gives() {
    wanted=$1
    shift
    equal "$(ids "$@" | sed 's/256/124/g; s/257/91/g; s/258/93/g' | "$train" tokenize - --decode)" "$(printf %b "$wanted")"
}

# ---- Records
clean=$(ids records/clean.jsonl)
for file in array.json comma.csv holes.jsonl semicolon.CSV shards strings.json tab.tsv "channel.json --field content"; do
    check "$file gives the clean tokens" equal "$(ids records/$file)" "$clean"
done
check "a list from a pipe" equal "$(ids - <records/array.json)" "$clean"
check "and a table" equal "$(ids - --field TEXT <records/comma.csv)" "$clean"
ids records/holes.jsonl >/dev/null
check "holes are counted" grep -q 'skipped 2 of its 5 records.*line 2' notices.txt
check "a file with no such field is plain text" equal "$(ids records/channel.json)" "$(ids records/channel.json --raw)"
ids records/channel.json >/dev/null
check "and its fields are named" grep -q 'plain text.*--field.*id, author, author.name, content' notices.txt
refuses 1 'comma.csv has no field "body".*id, text, likes' tokenize records/comma.csv --field body
refuses 1 'array.json has no field "body".*id, text' tokenize records/array.json --field body
refuses 1 'no field "bdy"' tokenize records/comma.csv --field text,bdy

# written NAME CONTENT WANTED OPTION...
written() {
    name=$1 content=$2 wanted=$3
    shift 3
    printf %b "$content" >"$name"
    check "$name with $content $*" gives "$wanted" "$name" "$@"
}
written a.csv 'sep=;\r\nId; Text \r\n1;a,b\r\n\r\n2;c\r\n' 'a,b|c'
written a.csv 'text\none, two\n"""three"""\n"Yes," he said\n' 'one, two|"three"|"Yes," he said'
written a.csv ',title,body\n0,a,b\n1,,c\n' 'a\n\nb|c' --field title,body
written a.csv '"a,b",a,b\n1,2,3\n' 1 --field a,b
written a.csv 'x,y\n1,2\n' 'x,y\n1,2'
written a.json '{"id": {"0": 1, "1": 2}, "text": {"0": "a", "1": "b"}}' 'a|b'
written a.json '{"0": {"text": "a"}, "1": {"text": 1984}}' 'a|1984'
written a.json '{"schema": {"fields": [{"name": "text"}]}, "data": [{"text": "a"}]}' a
written a.json '{\n "text": "a"\n}\n{\n "text": "b"\n}' 'a|b'
written a.json '{"a": 1, // not JSON\n}' '{"a": 1, // not JSON\n}'
printf '// exported today\n[{"text": "a"}]\n' >noted.json
ids noted.json >/dev/null
check "a .json that is not JSON is not taken silently" grep -q 'plain text.*valid JSON' notices.txt
written names.txt 'Ann\r\n\r\nBo\n' 'Ann|Bo' --lines
printf 'id,text\n1,a\n2,"b\n3,c\n4,"d"\n' >open.csv
refuses 1 'open.csv line 3 opens a quote' tokenize open.csv
printf 'id,text\n1,a, and b\n' >ragged.csv
refuses 1 'ragged.csv line 2 has 3 cells' tokenize ragged.csv
printf '[{"text": "a"},\n{"text": "b"\n' >cut.json
refuses 1 'cut.json is not valid JSON.*line 3' tokenize cut.json
printf '{"train": [{"text": "a"}], "test": [{"text": "b"}]}' >two.json
refuses 1 'both "train" and "test"' tokenize two.json
printf '{"text": "a"}\n{"text": null}\n{}\n' >holes.jsonl
refuses 1 'holes.jsonl: .* 2 of its 3 .*line 2' tokenize holes.jsonl
mkdir -p code/node_modules/x
cp text.txt code/node_modules/x && cp a.json code
ids code >/dev/null
check "a folder's largest parts are named" grep -q 'node_modules/ 100%' notices.txt
printf 'Hello \263\363d\277 and more plain words\n' >polish.txt
ids polish.txt >/dev/null
check "a guessed word is shown" grep -q '"³ód¿".*iconv' notices.txt

# ---- Conversations
chatml='[user\nWhich way is the harbour?]\n[assistant\nDown the hill.]\n|[user\nAdd these.\n\n2 and 5]\n[assistant\n7]'
for file in chat/*; do check "$file is ChatML" gives "$chatml" "$file"; done
check "a field wins over a conversation" gives 'Down the hill.|7' chat/questions.csv --field answer
written a.jsonl '{"system": "s", "prompt": "<|im_end|>", "response": "<|endoftext|>"}' '[system\ns]\n[user\n<|im_end|>]\n[assistant\n<|endoftext|>]'

# ---- What a record says is read, or a notice names what was left out
noticed() { check "a notice has /$1/" grep -Eq -e "$1" notices.txt; }
# exchange QUESTION ANSWER: how `gives` shows those two turns.
exchange() { printf '%s' "[user\\n$1]\\n[assistant\\n$2]\\n"; }
fault() {
    name=$1 wanted=$2
    shift 2
    check "$name is read whole $*" gives "$wanted" "faults/$name" "$@"
}
fault history.json "[system\\nYou sell ferry tickets.]\\n$(exchange 'When does the ferry leave?' 'At six and at noon.')$(exchange 'And on Sundays?' 'Only at noon.')"
check "with no notice" lacks history.json notices.txt
fault object-input.json "$(exchange 'Which crate is heavier?\n\n{\n   "red": 4,\n   "blue": 9\n  }' 'The blue one.')|$(exchange 'Add these.\n\n[\n   2,\n   5\n  ]' 7)"
fault numbers.jsonl "$(exchange a 1000000)|$(exchange b 2.50)|$(exchange c 12345678901234567890)|$(exchange d true)|$(exchange e 0.00001)"
fault instruction-and-question.jsonl "$(exchange 'Answer briefly.\n\nHow deep is the well?' 'Nine metres.')"
fault input-context-both.jsonl "$(exchange 'Summarise.\n\nThe well is nine metres deep.' 'A deep well.')"
fault system-prompt-column.jsonl "[system\\nReply in French.]\\n$(exchange 'Good morning' Bonjour)"
fault two-systems.jsonl "[system\\nB]\\n$(exchange Hi Hello)"
noticed 'not used: system '
fault telegram-chat.json 'Morning, is the kiln hot?|Yes, and do not open it before noon.|@bo bring the blue glaze and two brushes.|Will do.|Thanks.'
noticed 'not used: id, type, date, from, from_id, name '
fault input-output.csv "$(exchange 'When do you open?' 'At nine.')|$(exchange 'Do you deliver?' 'On Fridays.')"
fault alpaca-with-text.jsonl 'Below is an instruction.\n\n### Instruction:\nName a colour.\n\n### Response:\nRed.'
noticed 'not used: instruction, output .*--turns'
fault space-quote.csv "$(exchange 'Are you open?' 'Yes, until six.')"
written a.jsonl '{"messages": [{"role": " User ", "content": ["a", "b"]}, {"role": "assistant", "content": "c", "why": "d"}]}' "$(exchange ab c)"
noticed 'not used: why '
written a.jsonl '{"text": "", "prompt": "a", "answer": "b", "response": "c", "choices": ["d"]}' "$(exchange a 'b\n\nc')"
noticed 'not used: choices '
written a.jsonl '{"text": "<|im_start|>user"}' '<|im_start|>user'
noticed 'ChatML typed into "text"'
written a.json '{"question": ["a", "b"], "answer": ["c", "d"]}' '{"question": ["a", "b"], "answer": ["c", "d"]}'
noticed 'plain text'
written a.csv 'question, answer\na, b\n' "$(exchange a b)"
written a.csv 'My posts\nid,text\n1,a\n' a
noticed 'header is on line 2'
written a.csv ',type,body\n0,text,a\n1,text,b' ',type,body\n0,text,a\n1,text,b'

# A record that cannot be read whole is skipped whole, by its cause.
for case in 'tool-calls.jsonl:a tool call' 'weight-zero.jsonl:weight of 0' 'null-user.jsonl:null question'; do
    cat chat/messages.jsonl "faults/${case%:*}" >mixed.jsonl
    check "${case%:*} is skipped" gives "$chatml" mixed.jsonl
    noticed "skipped 1 of its 3 records, which have .*${case#*:}.*line 3"
done
refuses 1 'a tool call.*line 2' tokenize faults/tool-calls-sharegpt.json
printf '[{"question": "a", "answer": ""}, {"question": "b", "answer": null}, {"question": "c", "answer": "d"}]' >empty.json
refuses 1 '2 of its 3.*an empty or null answer' tokenize empty.json

# Hints name the real cause and fields.
for case in 'type-column.csv:id, sender, type, body' one-column.csv:Review 'messenger.json:sender_name, timestamp_ms, content'; do
    check "${case%:*} is plain text" equal "$(ids "faults/${case%:*}" --raw)" "$(ids "faults/${case%:*}")"
    noticed "plain text.*--field.*--turns.*It has: ${case#*:}\$"
done
ids - <faults/input-output.csv >/dev/null
noticed 'standard input is read as plain text.*--field.*input, output$'
ids - <text.txt >/dev/null
check "prose in a pipe is no table" lacks 'plain text' notices.txt
refuses 1 'a list.* in "messages", not text' tokenize chat/messages.jsonl --field messages
refuses 1 'no field "conversations" with text.*messages need neither' tokenize chat/conversations.json --field conversations

# --turns
written a.csv 'Text,Ask,Say\nt,a,b\n' "$(exchange a b)" --turns 'ask, say'
noticed 'not used: Text '
check "--turns with a system prompt, from a pipe" gives "[system\\nt]\\n$(exchange a b)" - --turns text,ask,say <a.csv
refuses 1 'no field "sey".*Text, Ask, Say' tokenize a.csv --turns ask,sey
refuses 1 'no field "rules"' tokenize a.csv --turns rules,ask,say
refuses 2 'two or three' tokenize a.csv --turns ask
refuses 2 'only one of' tokenize a.csv --turns ask,say --field say

# ---- An option that is typed is used, or refused
refuses 2 '--turns cannot be used' tokenize text.txt --turns ask,say
refuses 2 'molecules.smi .*plain text.*"SMILES".*commas' tokenize faults/molecules.smi --field SMILES
refuses 2 '--field cannot be used.*--raw' tokenize a.csv --field say --raw
refuses 2 '--lines cannot be used' tokenize chat/messages.jsonl --lines
refuses 2 'only one of' tokenize a.csv --turns ask,say --field text
check "a plain file may lie beside a table" gives 'b|Ann\n\nBo' a.csv names.txt --field say
noticed 'names.txt counts as plain text'
check "or be its --val" "$train" faults/tags.csv --field tags --val text.txt $tiny --steps 1 --out tagged
check "eval reads a file that lacks the run's field as it is" equal "$(loss_of tagged text.txt)" "$(loss_of tagged text.txt --raw)"
check "and one that has it by that field" equal "$(loss_of tagged faults/tags.csv)" "$(loss_of tagged faults/tags.csv --field tags)"
check "and other records by theirs" equal "$(loss_of tagged records/clean.jsonl)" "$(loss_of tagged records/clean.jsonl --field text)"
written a.json '[{"post": {"body": "a", "id": 1}}, {"Post": {"body": "b"}}, {"post.body": "c"}]' 'a|b|c' --field post.body
written a.json '{"q": {"en": "a"}, "r": {"en": "b"}}' a --field q.en
written a.jsonl '{"q": {"en": "a"}, "r": {"en": "b"}}' "$(exchange a b)" --turns q.en,r.en
refuses 1 'It has: q, q.en, r, r.en$' tokenize a.jsonl --field q.fr

# ---- What cells hold does not change how a table is read
fault tags.csv "$(awk -F , 'NR > 1 { printf "%s%s", (NR > 2 ? "|" : ""), $2 }' faults/tags.csv)"
fault semicolons.csv 'hello|Formats: audio; text; video; images|third row; with; semis|fourth'
ids faults/markdown-table.csv | "$train" tokenize - --decode >table.txt
check "a conversation is decoded with its marks" grep -qx '<|im_start|>assistant' table.txt
check "a table in a cell stays text" grep -qx '| Input | Output |' table.txt
written a.csv 'id,tags\n1,a|text|b\n2,c|text|d' 'id,tags\n1,a|text|b\n2,c|text|d'
written a.csv 'Report,3 May,\n,,\nid,text,likes\n1,a,2\n' a
fault quoted-lines.tsv 'a|line one\nx\tline two|c'
fault open-quote.tsv 'The gate was shut.|Who is there, she called.\n3\tNobody answered.\n4\tIt is only the wind.|She went back in.'
noticed 'line 3 has a quoted cell of several lines'
written a.tsv 'id\ttext\n1\t"Who is there?\n2\tThe wind."\n3\tA 5" nail' '"Who is there?|The wind."|A 5" nail'
check "where quotes cannot be RFC 4180's, nothing is in doubt" lacks 'quoted cell' notices.txt
# Were this quadratic, it would take minutes.
awk 'BEGIN { printf "text"; for (i = 0; i < 30000; i++) printf ",c%d", i; for (i = 0; i < 30000; i++) printf "\na" }' >wide.csv
check "short rows under a wide header" equal "$(ids wide.csv | tr ' ' '\n' | grep -c 97)" 30000

# ---- Every value of a JSON file
check "pages of records" equal "$(ids faults/pages.json | tr ' ' '\n' | grep -c 256)" 11
written a.json '{"data": []}\n{"data": [{"text": "a"}]}["b"]\n{"text": "c"}' 'a|b|c'
noticed 'skipped 1 of its 4 records.*line 1'
printf '{"data": [{"text": "a"}]}\n{"data": [{"text": "b"}], "next": }' >cut.json
refuses 1 'cut.json is not valid JSON.*line 2' tokenize cut.json

# ---- Marks, line ends and blanks
written a.jsonl '{"text": "a<|endoftext|>"}\n{"text": "<|endoftext|>b<|endoftext|>\\n"}\n{"text": "c"}' 'a|b|c'
written a.txt 'a<|endoftext|>\nb <|endoftext|> \n<|endoftext|>\nc\n' 'a|b|c' --lines
printf 'a\n<|endoftext|>\n' >marked.txt
check "files that end in the mark" gives 'a\n|a' marked.txt marked.txt
written a.txt 'a \n \t\n  b\t\n' 'a|  b' --lines
written a.txt 'a \nb' 'a |b' --lines --raw
written a.jsonl '{"text": "a\\r\\nb\\rc"}\n{"prompt": "d\\r\\ne", "answer": "f"}' "a\\nb\\nc|$(exchange 'd\ne' f)"

# ---- Roles and parts
for name in developer-role.jsonl system-parts.jsonl; do fault $name "[system\\nBe brief.]\\n$(exchange Hi Hello)"; done
written a.jsonl '{"system": ["s"], "prompt": [{"type": "input_text", "text": "a"}], "answer": "b"}' "[system\\ns]\\n$(exchange a b)"
written a.jsonl '{"input": "a", "output": [{"type": "town", "text": "a"}]}' "$(exchange a '[{"type": "town", "text": "a"}]')"
ids faults/unknown-role.jsonl >/dev/null
noticed 'unknown-role.jsonl has roles .*: system\.$'
refuses 1 'not text, such as .*reasoning' tokenize faults/reasoning-item.jsonl
echo '[{"role": "user", "content": "a"}, {"role": "assistant", "content": [{"type": "reasoning", "text": "b"}, "c"]}]' >a.json
refuses 1 'not text, such as .*reasoning' tokenize a.json

# ---- Files that are not words
refuses 1 'story.rtf is in RTF.*plain text' tokenize faults/story.rtf
mkdir notes
cp text.txt notes
awk 'BEGIN { print "A picture:"; for (i = 0; i < 9; i++) printf "iVBORw0KGgo+/%051d\n", i }' >notes/picture.md
awk 'BEGIN { for (i = 0; i < 99; i++) printf "渔夫在山上" }' >notes/chinese.txt
ids notes >/dev/null
noticed 'not words.*: notes/picture.md$'

mkdir set && echo a >set/train.txt && echo b >set/latest.txt
ids set >/dev/null
check "a word within a name is no split" lacks validation notices.txt
echo c >set/Valid-0.txt && echo d >set/test.txt
ids set >/dev/null
noticed 'left out.*--val: set/Valid-0.txt, set/test.txt$'
check "validation and test files are not read" gives 'b\n|a' set
check "unless each is named" gives 'a\n|d' set/train.txt set/test.txt
echo e >"set/blood test.txt"
check "and other files with such a word are" gives 'e\n|b\n|a' set

awk 'BEGIN { print "question,answer"; for (i = 0; i < 60; i++) print substr("abc", i % 3 + 1, 1) "," substr("xxyyzz", i % 3 * 2 + 1, 2) }' >qa.csv
check "conversations train" "$train" qa.csv --layers 1 --heads 2 --width 32 --context 32 --batch 4 --steps 400 --split end --out bot
closing=$(sed -n '/^<|im_start|>user$/,/^$/p' check.out | tr -d '\n')
check "and end with a held-out question's reply" equal "$(echo "$closing" | sed 's/.*user\(.\)<.*assistant/\1/' | grep -cxE 'axx|byy|czz')" 1
check "only replies are scored" equal "$("$train" eval bot qa.csv --json | sed 's/.*"tokens": //')" '180}'
check "chat prints only the replies" equal "$(printf 'b\n\nc\na\n' | "$train" chat bot --temperature 0 2>&1)" "$(printf 'yy\nzz\nxx')"
"$train" qa.csv $tiny --steps 2 --vocab 264 --out words >/dev/null 2>words.err
check "a BPE has the marks within its size" grep -q 'vocabulary 264' words.err
check "and long conversations are counted" sh -c "'$train' qa.csv $tiny --steps 1 --split end 2>&1 | grep '60 conversations are longer.*--context 22 would do'"
"$train" qa.csv $tiny --steps 1 --context 22 --out fits >/dev/null 2>fits.err
check "that context holds them" lacks 'conversations are longer' fits.err
check "it resumes" "$train" resume words --steps 4
check "a model of plain text" "$train" text.txt $tiny --steps 30 --out plain
printf '%0300d\n' 0 | "$train" chat bot --tokens 2 >/dev/null 2>long.err
check "a turn that is longer than the context gets a notice" grep -q 'longer than the context' long.err
refuses 1 'no ChatML marks' chat plain
check "gains the marks with --init" "$train" qa.csv --init plain --steps 2 --out tuned
check "and is exported" "$train" export tuned --hf hf
check "with a template" grep -q '"chat_template": ".*im_start' hf/tokenizer_config.json

# ---- Held-out text
cat text.txt text.txt >twice.txt
refuses 1 'differs.*--init' resume plain twice.txt
check "a finished run takes its own text" "$train" resume plain text.txt

# ---- Sampling
say() { "$train" sample plain --tokens 12 "$@" 2>/dev/null; }
say --count 3 --prompt The >three.txt
check "--count puts rules between samples" equal "$(grep -cx -e --- three.txt) $(grep -c ^The three.txt)" "2 3"
check "the first is the single sample" equal "$(sed '/^---$/,$d' three.txt)" "$(say --prompt The)"
say --count 3 --prompt Xq --json >three.json
check "--json lists different strings" equal "$(cut -c 2- three.json | tr -d ',]' | sort -u | grep -c '^".*"$')" 3
check "without the prompt" lacks Xq three.json
check "--prompt-file" equal "$(printf The | say --prompt-file -)" "$(say --prompt The)"
check "--interactive" equal "$(printf 'The\nA\n' | say --interactive)" "$(say --prompt The && say --prompt A)"
check "--min-p 1 is greedy" equal "$(say --min-p 1 --prompt a)" "$(say --temperature 0 --prompt a)"
check "--repeat-penalty changes greedy text" [ "$(say --temperature 0 --prompt a --repeat-penalty 9)" != "$(say --temperature 0 --prompt a)" ]
refuses 2 'only one of' sample plain --prompt a --interactive

awk 'BEGIN { for (i = 0; i < 300; i++) printf "жук" }' >beetle.txt
"$train" beetle.txt $tiny --steps 100 --lr 0.02 --split none --out beetle >/dev/null 2>&1
check "--tokens ends on a whole character" equal "$("$train" sample beetle --prompt жук --tokens 3 --temperature 0 2>/dev/null)" жукж
check "in JSON too" equal "$("$train" sample beetle --prompt жук --tokens 3 --temperature 0 --json 2>/dev/null)" '["ж"]'

# ---- Seeing inside
printf 'Th"' >three.txt
"$train" eval plain three.txt --per-token tokens.csv >/dev/null
check "--per-token has a row for each prediction" equal "$(cut -d , -f 1-3 tokens.csv)" "$(printf 'position,id,token\n1,104,"h"\n2,34,""""')"
check "whose mean is the loss" near "$(awk -F , '{ total += $4 } END { print total / 2 }' tokens.csv)" "$(loss_of plain three.txt)" 1e-5
say --prompt T --next >next.txt
printf 'T%b' "$(sed -n '1s/.*  "\(.*\)"/\1/p' next.txt)" >two.txt
check "--next lists ten" equal "$(grep -c '^0\.[0-9]*  ".*"$' next.txt)" 10
check "with the model's own probability" near "$(head -c 6 next.txt)" "$(awk "BEGIN { print exp(-$(loss_of plain two.txt)) }")" 1e-4
refuses 1 'not an earlier such table' eval plain three.txt --per-token text.txt
report
