# shellcheck shell=sh
# What the shell tests share. Each runs in a fresh folder, with $train the program and $root the project.
root=$(cd "$(dirname "$0")/.." && pwd)
train=${TRAIN:-$root/train}
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cd "$work" || exit 1
passed=0 failed=0 skipped=0

# check WHAT COMMAND...: the command succeeds.
check() {
    what=$1
    shift
    if "$@" >check.out 2>check.err; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAIL $what"
        tail -n 5 check.out check.err
    fi
}

# skip WHAT: a check that cannot run on this machine.
skip() {
    skipped=$((skipped + 1))
    echo "SKIP $1"
}

# refuses STATUS PATTERN ARGUMENT...: the program exits with STATUS, and standard error matches PATTERN.
refuses() {
    status=$1 pattern=$2
    shift 2
    "$train" "$@" >refusal.out 2>refusal.err </dev/null
    got=$?
    check "train $*: wanted status $status and /$pattern/, got $got: $(tail -n 2 refusal.err)" refused_rightly
}
refused_rightly() { [ "$got" = "$status" ] && grep -Eq -e "$pattern" refusal.err; }

# lacks PATTERN FILE...: every file is there, and none matches.
lacks() {
    grep -E -e "$@"
    [ $? = 1 ]
}

# Two failures look alike too, so these ask for something to compare.
equal() { echo "$1 / $2" && [ -n "$1" ] && [ "$1" = "$2" ]; }
alike() { [ -s "$1" ] && cmp "$1" "$2"; }
unlike() { [ -s "$1" ] && [ -s "$2" ] && ! cmp -s "$1" "$2"; }

# shellcheck disable=SC2086 # a compiler may be several words
compile() { ${CC:-cc} "$@"; }

# For a test that goes back and forth between a few builds. .ci/run has a $CC that does this for all tests together.
build_each_once() {
    [ -z "${BUILDS_ARE_SHARED:-}" ] || return 0
    mkdir built
    printf '#!/bin/sh\nexec sh "%s" "%s" %s "$@"\n' "$root/tests/cached_cc.sh" "$work/built" "${CC:-cc}" >cc
    chmod +x cc
    export CC="$work/cc" BUILDS_ARE_SHARED=1
}

# The last line of a test.
report() {
    counts="$passed passed, $failed failed"
    [ "$skipped" = 0 ] || counts="$counts, $skipped skipped"
    echo "$(basename "$0" .sh): $counts"
    [ "$failed" = 0 ] && [ "$passed" -gt 0 ]
}
