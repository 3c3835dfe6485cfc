# shellcheck shell=sh
# What the tests of runs share, on top of check.sh.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"
export OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive
head -c 20000 "$root/data/stories.txt" >text.txt
export tiny="--layers 1 --heads 2 --width 16 --context 16 --batch 2"

# wait_until COMMAND...: only so that a broken program cannot hang the tests, it fails after five minutes or more.
wait_until() {
    polls=0
    until "$@" 2>/dev/null; do
        if [ $((polls += 1)) = 30000 ]; then
            check "waiting until $*" false
            return 1
        fi
        sleep 0.01
    done
}
rows() { awk 'END { print NR - 1 }' "$1/log.csv"; }
has_rows() { [ "$(rows "$1")" -ge "$2" ]; }
# saved RUN KEY [FILE]: a value from the metadata.
saved() { head -c 4000 "$1/${3:-state}.safetensors" | LC_ALL=C tr -cd ' -~' | sed -n "s/.*\"$2\":\"\([^\"]*\)\".*/\1/p"; }
# chosen RUN "OPTION...": the saved values of those options, on one line.
chosen() { for key in $2; do printf "%s\n" "$(saved "$1" "--$key")"; done | paste -s -d " " -; }
# All but the seconds.
log_of() { cut -d, -f1,2,4- "$1/log.csv"; }
same_run() {
    cmp "$1/model.safetensors" "$2/model.safetensors" && cmp "$1/state.safetensors" "$2/state.safetensors" &&
        equal "$(log_of "$1")" "$(log_of "$2")"
}
# near A B TOLERANCE
near() { awk -v a="$1" -v b="$2" -v most="$3" 'BEGIN { print a, b; exit !(a b ~ /^[-0-9.e]+$/ && a != "" && b != "" && (a - b) ^ 2 <= most ^ 2) }'; }
loss_of() { "$train" eval "$@" --json 2>loss.err | sed 's/.*"loss": \([^,]*\),.*/\1/'; }

# state_of PROCESS: the first letter of its state as ps gives it, or Z if it has ended.
state_of() {
    if [ -d /proc/self ]; then cut -d ' ' -f 3 "/proc/$1/stat"; else ps -o state= -p "$1" | cut -c 1 | grep .; fi || echo Z
}
# A run of one thread sleeps only when its pipe is full: to wait for the disk is another state.
has_halted() { case $(state_of "$1") in S | Z) ;; *) return 1 ;; esac }
has_begun() { has_rows "$folder" 1 || [ "$(state_of "$held")" = Z ]; }

# leash RUN ARGUMENT...: starts a run as $held, and returns after its first step. Its samples go to a pipe that nobody
# reads and that has room for 4,096 bytes, so it gets no further than about 11 x $sample_every steps before `release`.
sample_every=8
leash() {
    folder=$1
    shift
    rm -f pipe && mkfifo pipe
    exec 4<>pipe
    exec 3<pipe
    dd if=/dev/zero bs=4096 >&4 2>/dev/null &
    wait_until has_halted $!
    kill $!
    wait $! 2>/dev/null
    dd bs=4096 count=1 <&3 >/dev/null 2>&1
    "$train" "$@" --out "$folder" --sample-every "$sample_every" >/dev/null 2>&4 3<&- 4>&- &
    held=$!
    exec 4>&-
    wait_until has_begun
}

# hold RUN ARGUMENT...: as leash, but returns when the run stands still, between two steps and in no save.
hold() { leash "$@" && wait_until has_halted "$held"; }
release() {
    LC_ALL=C tr -d '\0' <&3 >held.err
    exec 3<&-
    wait "$held"
    # shellcheck disable=SC2034 # for the caller
    ended=$?
}
# Resumes with sampling off, and leaves the saved options as those of a run that never sampled.
go_on() { "$train" resume "$@" --sample-every 0; }

# still_works RUN LOSS SAMPLE LAST-STEP'S-LOSS FINAL-LOSS: a half-done run of 60 steps that a released version left in tests/.
still_works() {
    old=$root/tests/$1 text=$root/tests/${1%/*}/text.txt
    rm -rf old-run
    cp -R "$old" old-run
    check "$1 has the loss that it had" near "$(loss_of old-run "$text")" "$2" 1e-5
    check "$1 samples" equal "$("$train" sample old-run --prompt The --temperature 0 --tokens 3 2>/dev/null)" "$3"
    check "$1 resumes" "$train" resume old-run - <"$text"
    check "with its rows kept" equal "$(head -n $(($(rows "$old") + 1)) old-run/log.csv)" "$(cat "$old/log.csv")"
    check "to the same last step" near "$(sed -n 's/^60,//p' old-run/log.csv | cut -d, -f4)" "$4" 1e-4
    check "and the same best model" near "$(loss_of old-run "$text")" "$5" 1e-4
}
