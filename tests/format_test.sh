#!/bin/sh
# Run folders of format versions 1 to 3, which every later version must sample from and resume. The numbers are those
# that the version which wrote each got; other kernels round otherwise. ablate_test.sh has the build for format-2/sinusoidal.
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
still_works format-1/run 2.795444 "The   " 2.748231 2.746537
still_works format-2/run 4.408771 Theeen 3.808517 3.783015

# These are runs of --preset auto. Their results show that they keep the text that they held out.
for case in "prose 3.812840 3.8018 1640" "list 3.702141 3.7074 1123" "conversations 5.651222 5.6133 361" "init 3.494203 3.5158 1841"; do
    # shellcheck disable=SC2086 # four words
    set -- $case
    cp -R "$root/tests/format-3/$1" "$1"
    check "format-3/$1 resumes" "$train" resume "$1" - <"$root/tests/format-3/$1.txt"
    check "to the same last step" near "$(sed -n 's/^60,//p' "$1/log.csv" | cut -d, -f4)" "$2" 1e-4
    check "and the same result" near "$(saved "$1" final_loss)" "$3" 2e-4
    check "on the same tokens" equal "$(saved "$1" final_tokens)" "$4"
    check "and again from today's format" "$train" resume "$1" - --steps 61 <"$root/tests/format-3/$1.txt"
    check "with that text still" equal "$(saved "$1" text_checksum)" "$(saved "$root/tests/format-3/$1" text_checksum)"
done

# An older fingerprint still tells what its model has seen, also to a later run of the line and through an export.
prose=$root/tests/format-3/prose.txt
"$train" export "$root/tests/format-3/prose" --small sent >/dev/null
check "an older run is a start" "$train" "$prose" --init sent --steps 1 --out child
check "and what it held out is held out again" near "$(saved child final_tokens)" 1640 600
head -c 400 "$prose" >seen.txt
tail -c 5000 "$root/data/stories.txt" >other.txt
"$train" other.txt --init "$root/tests/format-3/prose" --steps 1 --out other >/dev/null 2>&1
"$train" other.txt --val seen.txt --init other --steps 1 --out grandchild >/dev/null 2>seen.err
check "what it was trained on is called so" grep -q 'was trained on [0-9]*% of the text that is held out' seen.err

sed s/Say/Tell/ "$root/tests/format-3/conversations.txt" >changed.jsonl
cp -R "$root/tests/format-3/conversations" records
check "an older run goes on with records that read differently, if they are named" "$train" resume records changed.jsonl
check "and its best model is set aside" alike records/step-*-model.safetensors "$root/tests/format-3/conversations/model.safetensors"
cp -R "$root/tests/format-3/prose" older
refuses 1 'the text has changed' resume older other.txt
report
