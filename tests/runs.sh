# shellcheck shell=sh
# What the tests of runs share, on top of check.sh.
# shellcheck source=tests/check.sh
. "$(dirname "$0")/check.sh"
export OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive
head -c 20000 "$root/data/stories.txt" >text.txt
export tiny="--layers 1 --heads 2 --width 16 --context 16 --batch 2"

# wait_until COMMAND...: gives up after a minute or so.
wait_until() {
    tries=0
    until "$@" 2>/dev/null; do
        [ $((tries += 1)) -lt 6000 ] || return 1
        sleep 0.01
    done
}
rows() { awk 'END { print NR - 1 }' "$1/log.csv"; }
has_rows() { [ "$(rows "$1")" -ge "$2" ]; }
# saved RUN KEY [FILE]: a value from the metadata.
saved() { head -c 4000 "$1/${3:-state}.safetensors" | LC_ALL=C tr -cd ' -~' | sed -n "s/.*\"$2\":\"\([^\"]*\)\".*/\1/p"; }
# All but the seconds.
log_of() { cut -d, -f1,2,4- "$1/log.csv"; }
same_run() {
    cmp "$1/model.safetensors" "$2/model.safetensors" && cmp "$1/state.safetensors" "$2/state.safetensors" &&
        equal "$(log_of "$1")" "$(log_of "$2")"
}
# near A B TOLERANCE
near() { awk -v a="$1" -v b="$2" -v most="$3" 'BEGIN { print a, b; exit !(a b ~ /^[-0-9.e]+$/ && a != "" && b != "" && (a - b) ^ 2 <= most ^ 2) }'; }
loss_of() { "$train" eval "$@" --json | sed 's/.*"loss": \([^,]*\),.*/\1/'; }

# hold RUN ARGUMENT...: starts a run as $held, and returns after its first step. Its samples go to a pipe that nobody
# reads, so it cannot get far, however fast the machine, until release drains that. Samples cost more than steps, so
# where dd can fill seven eighths of the pipe first, an eighth as many do.
hold() {
    folder=$1 every=1
    shift
    rm -f pipe && mkfifo pipe
    exec 4<>pipe
    exec 3<pipe
    if dd if=/dev/zero of=pipe bs=4096 count=14 oflag=nonblock 2>/dev/null; then every=8; fi
    "$train" "$@" --out "$folder" --sample-every $every >/dev/null 2>pipe 3<&- 4>&- &
    held=$!
    exec 4>&-
    wait_until has_rows "$folder" 1
}
release() {
    LC_ALL=C tr -d '\0' <&3 >held.err
    exec 3<&-
    wait "$held"
    # shellcheck disable=SC2034 # for the caller
    ended=$?
}
# Resumes with sampling off, and leaves the saved options as those of a run that never sampled.
go_on() { "$train" resume "$@" --sample-every 0; }
