#!/bin/sh
# run.sh TEST...       runs the tests in turn, and adds up their last lines. One that dies without that line has failed.
# run.sh --one TEST    runs one, and adds its counts to the file $TALLY; so `make test` can start each when it is built.
# run.sh --total N     adds up $TALLY, in which N tests should be.
unset MAKEFLAGS MFLAGS MAKELEVEL TRAIN_SWITCHES

# Under nohup the tests would inherit an ignored SIGHUP, which a shell cannot undo.
shell() { if env --default-signal=HUP true 2>/dev/null; then env --default-signal=HUP sh "$@"; else sh "$@"; fi; }
run_one() {
    case $1 in
    *.sh) output=$(shell "$1" 2>&1 </dev/null) ;;
    *) output=$(GOMP_SPINCOUNT=1000 "$@" 2>&1 </dev/null) ;; # its threads share the cores with another test's
    esac
    status=$?
    counts=$(printf '%s\n' "$output" | sed -n '$s/^.*: \([0-9]*\) passed, \([0-9]*\) failed.*/\1 \2/p')
    if [ -z "$counts" ] || { [ "$status" != 0 ] && [ "${counts#* }" = 0 ]; }; then
        output=$(printf '%s\n' "$output" "FAIL $* ended with status $status") counts="0 1"
    fi
    skipped=$(printf '%s\n' "$output" | sed -n '$s/^.* failed, \([0-9]*\) skipped$/\1/p')
    printf '%s\n' "$output"
    echo "$counts $skipped" >>"$TALLY"
}
total() {
    awk -v tests="$1" '{ passed += $1; failed += $2; skipped += $3 }
        END { failed += tests - NR
              print passed + 0 " passed, " failed " failed" (skipped ? ", " skipped " skipped" : "")
              exit failed != 0 }' "$TALLY"
}

case $1 in
--one) shift && run_one "$@" ;;
--total) total "$2" ;;
*)
    TALLY=$(mktemp)
    trap 'rm -f "$TALLY"' EXIT
    for test; do run_one "$test"; done
    total $#
    ;;
esac
