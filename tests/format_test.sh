#!/bin/sh
# A run folder of format version 1, which every later version must sample from and resume. The numbers are those that
# the version which wrote it got; other kernels round otherwise.
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
cp -R "$root/tests/format-1/run" "$root/tests/format-1/text.txt" .
check "it has the loss that it had" near "$(loss_of run text.txt)" 2.795444 1e-5
check "it samples" [ "$("$train" sample run --prompt The --temperature 0 --tokens 3 2>/dev/null)" = "The   " ]
check "it resumes" "$train" resume run - <text.txt
check "with its rows kept" equal "$(head -n 40 run/log.csv)" "$(cat "$root/tests/format-1/run/log.csv")"
check "to the same last step" near "$(sed -n 's/^60,//p' run/log.csv | cut -d, -f4)" 2.748231 1e-4
check "and the same best model" near "$(loss_of run text.txt)" 2.746537 1e-4
report
