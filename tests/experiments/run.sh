#!/bin/sh
# sh tests/experiments/run.sh N TEXT: version 0.1.0's way to call experiments/N-NAME.sh.
for script in "$(dirname "$0")/../../experiments/${1:-}"-*.sh; do
    [ $# = 2 ] && [ -f "$script" ] && exec sh "$script" "$2"
done
echo "usage: sh tests/experiments/run.sh NUMBER TEXT" >&2
exit 2
