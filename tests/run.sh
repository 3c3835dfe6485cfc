#!/bin/sh
# Runs the tests that it is given, and adds up their last lines. A test that dies without one counts as a failure.
passed=0 failed=0
# Under nohup the tests would inherit an ignored SIGHUP, which a shell cannot undo.
shell() { if env --default-signal=HUP true 2>/dev/null; then env --default-signal=HUP sh "$@"; else sh "$@"; fi; }
for test in "$@"; do
    case $test in
    *.sh) output=$(shell "$test" 2>&1) ;;
    *) output=$("$test" 2>&1) ;;
    esac
    status=$?
    printf '%s\n' "$output"
    counts=$(printf '%s\n' "$output" | sed -n '$s/^.*: \([0-9]*\) passed, \([0-9]*\) failed$/\1 \2/p')
    if [ -z "$counts" ] || { [ "$status" != 0 ] && [ "${counts#* }" = 0 ]; }; then
        echo "FAIL $test ended with status $status"
        counts="0 1"
    fi
    passed=$((passed + ${counts% *})) failed=$((failed + ${counts#* }))
done
echo "$passed passed, $failed failed"
[ "$failed" = 0 ]
