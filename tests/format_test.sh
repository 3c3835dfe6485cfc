#!/bin/sh
# Run folders of format versions 1 and 2, which every later version must sample from and resume. The numbers are those
# that the version which wrote each got; other kernels round otherwise. ablate_test.sh has the build for format-2/sinusoidal.
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
still_works format-1/run 2.795444 "The   " 2.748231 2.746537
still_works format-2/run 4.408771 Theeen 3.808517 3.783015
report
