#!/bin/sh
# Data-parallel training, with all ranks on this machine.
# shellcheck disable=SC2086 # $tiny, $recipe and $launch are lists of words
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
tiny="$tiny --precision fp32" # integers round by the batch, which ranks cut up
alone=$train parallel=$root/build/mpi/train
launch="mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader --mca mpi_yield_when_idle 1"
cat >launcher <<END
#!/bin/sh
exec timeout 600 $launch "\$@"
END
chmod +x launcher
train=$work/launcher

# follows A B: every step's losses and gradient norm agree within rounding.
follows() {
    paste -d, "$1/log.csv" "$2/log.csv" | awk -F, 'NR > 1 { if (NF != 16 || $1 != $9) bad = 1
        for (i = 5; i <= 8; i++) if (($i - $(i + 8)) ^ 2 > 2e-4 ^ 2) { bad = 1; print } } END { exit bad || NR < 2 }'
}
for case in "2 --dropout 0.1" "3 --accumulate 2 --batch 5" "3 --batch 2" "2 --optimizer muon" \
    "3 --batch 2 --conv 3 --ngrams 3 --match 2 --ngram-dropout 0.3"; do
    set -- $case
    ranks=$1
    shift
    rm -rf one runs
    "$alone" text.txt $tiny --steps 20 "$@" --out one >/dev/null 2>&1
    check "$ranks ranks train with $*" "$train" -n $ranks "$parallel" text.txt $tiny --steps 20 "$@"
    cp check.out summary
    check "and follow one process" follows one runs/text
    check "in one folder" [ "$(ls runs)" = text ]
    check "with one summary" [ "$(grep -c '^held-out loss' summary)" = 1 ]
done

# So little text that the held-out loss turns up, and all ranks read the best model back from a folder that rank 0 named.
head -c 400 text.txt >little.txt
"$train" -n 2 "$parallel" little.txt $tiny --steps 300 --lr 0.02 --dropout 0 --eval-every 50 >summary 2>&1
check "the best model is an earlier one" grep "turned up" summary
check "and all ranks score it" near "$(saved runs/little final_loss)" "$(train=$alone loss_of runs/little)" 1e-5
check "a run by the clock ends on all ranks" "$train" -n 3 "$parallel" text.txt $tiny --minutes 0.02 --out timed
check "on the step that is saved" equal "$(saved timed step)" "$(rows timed)"
check "all ranks choose one recipe" "$train" -n 3 "$parallel" text.txt --preset auto --minutes 0.03 --out auto

# ---- Refusals
sed s/the/teh/ text.txt >other.txt
refuses 1 "ranks read different text" -n 1 "$parallel" text.txt $tiny : -n 1 "$parallel" other.txt $tiny
refuses 1 "ranks differ in their options" -n 1 "$parallel" text.txt $tiny : -n 1 "$parallel" text.txt $tiny --seed 2
check "a pipe is refused" sh -c "./launcher -n 2 '$parallel' - $tiny <text.txt 2>&1 | grep 'only rank 0'"
refuses 1 "cannot read missing.txt" -n 1 "$parallel" text.txt $tiny : -n 1 "$parallel" missing.txt $tiny
refuses 1 "already holds a run" -n 2 "$parallel" text.txt $tiny --out one
refuses 1 "not finite" -n 2 "$parallel" text.txt $tiny --lr 1e30 --out diverged
refuses 1 "make MPI=1" -n 2 "$alone" text.txt $tiny

# ---- Ranks on the same cores share them
threads() { (unset OMP_NUM_THREADS && "$train" -n "$1" "$parallel" bench $tiny --steps 1 --json) | sed 's/.*"threads": \([0-9]*\).*/\1/'; }
cores=$(threads 1)
check "two ranks take half of $cores cores each" [ "$(threads 2)" = $((cores > 1 ? cores / 2 : 1)) ]

# ---- Stopping. Each stop is followed by a resume on another number of ranks.
# stop RANKS SIGNAL WHOM ARGUMENT...: signals mpirun or the last rank, once the run has taken some steps.
# mpirun follows its SIGTERM with a SIGKILL by the clock. Its usual second is too short for a save on a busy machine.
stop() {
    ranks=$1 signal=$2 whom=$3 from=$(rows long 2>/dev/null)
    shift 3
    # shellcheck disable=SC2016
    $launch --mca odls_base_sigkill_timeout 3 -n $ranks sh -c 'echo $$ >rank$OMPI_COMM_WORLD_RANK && exec "$@"' - "$parallel" "$@" >stop.out 2>&1 &
    job=$!
    check "$ranks ranks go on from step $from" wait_until has_rows long $((${from:-0} + 20))
    if [ $whom = mpirun ]; then kill -s $signal $job; else kill -s $signal "$(cat rank$((ranks - 1)))"; fi
    wait $job
    check "SIG$signal to $whom ends the job as unfinished" [ $? != 0 ]
    check "and every rank" wait_until ranks_are_gone
    [ $signal = KILL ] || check "with the last step saved" [ "$(saved long step)" = "$(rows long)" ]
}
ranks_are_gone() { ! ps -o stat= -p "$(cat rank? | paste -sd, -)" | grep -qv Z && rm rank?; }
stop 2 INT rank text.txt $tiny --steps 1e7 --eval-every 1000 --out long
check "the way on names mpirun" grep "mpirun -n 2 .* resume long" stop.out
stop 3 KILL rank resume long
stop 2 USR1 mpirun resume long
stop 3 INT mpirun resume long
stop 2 TERM mpirun resume long
steps=$(($(rows long) + 20))
cp -R long long-alone
check "one process finishes it" "$alone" resume long-alone --steps $steps
check "and so do three ranks" "$train" -n 3 "$parallel" resume long --steps $steps
check "along the same curve" follows long long-alone
report
