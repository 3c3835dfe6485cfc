#!/bin/sh
# Runs the tests that it is given, TEST_JOBS at a time, and adds up their last lines. A test that dies without one
# counts as a failure.
# Under nohup the tests would inherit an ignored SIGHUP, which a shell cannot undo.
shell() { if env --default-signal=HUP true 2>/dev/null; then env --default-signal=HUP sh "$@"; else sh "$@"; fi; }
run_one() {
    case $1 in
    *.sh) output=$(shell "$1" 2>&1) ;;
    *) output=$(GOMP_SPINCOUNT=1000 "$1" 2>&1) ;; # its threads share the cores with another test's
    esac
    status=$?
    counts=$(printf '%s\n' "$output" | sed -n '$s/^.*: \([0-9]*\) passed, \([0-9]*\) failed$/\1 \2/p')
    if [ -z "$counts" ] || { [ "$status" != 0 ] && [ "${counts#* }" = 0 ]; }; then
        output=$(printf '%s\n' "$output" "FAIL $1 ended with status $status") counts="0 1"
    fi
    printf '%s\n' "$output"
    echo "$counts" >>"$TALLY"
}
if [ "$1" = --one ]; then
    run_one "$2"
    exit
fi

TALLY=$(mktemp) && export TALLY
trap 'rm -f "$TALLY"' EXIT
printf '%s\n' "$@" | xargs -n 1 -P "${TEST_JOBS:-1}" sh "$0" --one
awk -v tests=$# '{ passed += $1; failed += $2 }
    END { failed += tests - NR; print passed + 0, "passed,", failed, "failed"; exit failed > 0 }' "$TALLY"
