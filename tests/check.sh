# shellcheck shell=sh
# What the shell tests share. Each runs in a fresh folder, with $train the program and $root the project.
root=$(cd "$(dirname "$0")/.." && pwd)
train=${TRAIN:-$root/train}
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cd "$work" || exit 1
passed=0 failed=0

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

# For a test that goes back and forth between a few builds. The command names the source's checksum, so it is the key.
build_each_once() {
    cat >cc <<END
#!/bin/sh
case "\$*" in *MODEL_VERSION*) ;; *) exec ${CC:-cc} "\$@" ;; esac
for program; do :; done
kept=$work/built-\$(echo "\$*" | sed 's/ -o .*//' | cksum | tr -d ' ')
[ -f "\$kept" ] || { ${CC:-cc} "\$@" && cp "\$program" "\$kept"; } && cp "\$kept" "\$program"
END
    chmod +x cc && export CC="$work/cc"
}

# The last line of a test.
report() {
    echo "$(basename "$0" .sh): $passed passed, $failed failed"
    [ "$failed" = 0 ] && [ "$passed" -gt 0 ]
}
