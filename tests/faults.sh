#!/bin/sh
# Kills at random moments, and input past the limits. faults.c makes each system call fail in turn.
# shellcheck disable=SC2086 # $tiny and $recipe are lists of options
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"

# ---- 200 kills. With a save at every step, most fall inside one. The longest delay adapts to the machine, so
# that about a third fall while the program is starting.
recipe="$tiny --steps 100 --save-every 1 --dropout 0.1"
check "an unbroken run" "$train" text.txt $recipe --out whole
go_on() {
    if [ -e killed/state.safetensors ]; then set -- "$1" resume killed; else set -- "$1" text.txt $recipe --out killed; fi
    delay=$1
    shift
    timeout --foreground -s KILL "$delay" "$train" "$@" >/dev/null 2>killed.err
}
kills=0 runs=0 tries=0 in_saves=0 longest=20000 # microseconds
while [ $kills -lt 200 ] && [ "$failed" = 0 ]; do
    tries=$((tries + 1)) before=$(saved killed step 2>/dev/null)
    go_on "$(awk -v seed=$tries -v most=$longest 'BEGIN { srand(seed * 7919); print 0.0001 + rand() * most / 1e6 }')"
    case $? in
    137)
        kills=$((kills + 1)) longest=$((longest * 9 / 10))
        [ "$(saved killed step 2>/dev/null)" = "$before" ] && longest=$((longest * 14 / 10))
        ls killed/*.partial >/dev/null 2>&1 && in_saves=$((in_saves + 1))
        ;;
    0 | 124) # 124: it ended by itself just as the time ran out
        check "run $((runs += 1)) ends on the bytes of the unbroken one" same_run whole killed
        rm -r killed
        ;;
    *) check "going on after kill $kills: $(cat killed.err)" false ;;
    esac
done
check "the last run goes on" go_on 600
check "to the same bytes" same_run whole killed
check "some kills fell inside a save" [ $in_saves -gt 0 ]
echo "$kills kills in $((runs + 1)) runs; a half-written file lay there after $in_saves"

# ---- What people do to a folder while it trains, at random moments, with a save at every few steps.
recipe="$tiny --steps 1200 --save-every 7 --eval-every 20 --dropout 0.1"
sample_every=100
check "an unbroken run" "$train" text.txt $recipe --sample-every $sample_every --out steady
upset() {
    case $1 in
    0) mv "$where" "yard/moved$round$2" && where=yard/moved$round$2 ;;
    1) rm "$where/log.csv" ;;
    2) true >"$where/log.csv" ;;
    3) rm "$where/tokenizer.json" "$where/loss.svg" ;;
    4) kill -s STOP "$held" && sleep 0.05 && kill -s CONT "$held" ;;
    esac 2>/dev/null
}
for round in $(seq 15); do
    rm -rf yard
    mkdir yard
    where=yard/run
    leash $where text.txt $recipe
    for turn in 1 2 3; do
        upset $(((round + turn * (round / 5)) % 5)) $turn
        sleep "0.0$((round * turn % 5))"
    done
    release
    check "round $round ends well: $(grep -a '^train' held.err)" [ "$ended" = 0 ]
    end=$(LC_ALL=C sed -n 's/.* sample \([^ ]*\) --temperature.*/\1/p' held.err)
    check "on the bytes of the unbroken run, in $end" same_run steady "$end"
done

# ---- Memory: saves add none, and the estimate covers a whole run. The kernel knows a process's peak.
# peak_of ARGUMENT...: in MB. The estimate is then in peak.err.
peak_of() {
    env time -f %M -o peak.kilobytes "$train" "$@" >/dev/null 2>peak.err && echo $(($(cat peak.kilobytes) * 1024 / 1000000))
}
few=$(peak_of text.txt $tiny --steps 100 --save-every 1 --eval-every 1 --sample-every 50 --out few)
check "1,500 more saves take no more memory" near "$(peak_of text.txt $tiny --steps 1600 --save-every 1 --eval-every 1 --sample-every 50 --out many)" "$few" 3
awk 'BEGIN { srand(1); for (i = 0; i < 6000000; i++) printf "%c", i % 9 ? 97 + int(rand() * 26) : 32 }' >words.txt
for recipe in "words.txt $tiny --vocab 2000" "text.txt --layers 24 --width 64 --ffn 4096 --context 250 --batch 1"; do
    rm -rf measured
    peak=$(peak_of $recipe --steps 2 --out measured)
    check "the estimate covers $recipe" [ "$peak" -le "$(sed -n 's/.*about \([0-9]*\) MB of memory.*/\1/p' peak.err)" ]
done

# ---- Long work shows progress
"$train" eval measured words.txt >/dev/null 2>long.err &
check "a long evaluation says how long" wait_until grep -Eq '^scoring: [0-9]+%, .* left' long.err
kill $! 2>/dev/null

# ---- Limits: a refusal within 10 seconds of the CPU and 1 GB of address space
cat >limited <<END
#!/bin/sh
ulimit -v 1000000 && ulimit -t 10 && exec timeout 600 "$train" "\$@"
END
chmod +x limited
train=$work/limited
refuses 1 "needs about .* of memory" text.txt --width 65536 --heads 1 --layers 1024 --ffn 1048576
refuses 1 "needs about .* of memory" text.txt --context 16777216 --batch 1048576
refuses 1 "needs about .* of memory" bench --vocab 4194304
refuses 2 "from 1 to 1024" text.txt --layers 1025
refuses 2 "from 1 to 1000000000" text.txt --steps 1e30
truncate -s 20G huge.txt
refuses 1 "needs about .* of memory" huge.txt
refuses 1 "over 100 MB" text.txt --tokenizer huge.txt
check "an endless pipe is refused" sh -c "yes | ./limited - 2>&1 | grep 'of memory'"

# header SIZE: a model file whose header claims SIZE bytes, and holds standard input.
header() {
    for shift in 0 8 16 24 32 40 48 56; do printf '%b' "\\0$(printf %o $(($1 >> shift & 255)))"; done >bad/model.safetensors
    cat >>bad/model.safetensors
    truncate -s ">$(($1 < 200000000 ? $1 + 8 : 0))" bad/model.safetensors
}
cp -R whole bad
header 100000001 </dev/null
refuses 1 "over 100 MB" sample bad
header 9223372036854775807 </dev/null
refuses 1 "over 100 MB" sample bad
yes '[' | head -c 1000000 | header 1000000
refuses 1 "deeper than 64" sample bad
{ echo '[' && yes 0,; } | head -c 99000000 | header 99000000
refuses 1 "over 4000000 JSON values" sample bad
for offsets in 0,1e300 0,18446744073709551615 -1,4 8,4 0,4503599627370496; do
    tail -c +9 whole/model.safetensors | head -c "$(od -An -td8 -N8 whole/model.safetensors | tr -d ' ')" |
        sed "s/\"data_offsets\":\[0,[0-9]*\]/\"data_offsets\":[$offsets]/" >misplaced
    header "$(wc -c <misplaced)" <misplaced
    refuses 1 "damaged.*tensor embedding.tokens" sample bad
done
report
