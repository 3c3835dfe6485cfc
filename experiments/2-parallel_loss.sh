#!/bin/sh
# Does the parallel block cost quality?
# shellcheck disable=SC2086 # options and switches are lists of words
# shellcheck source=experiments/common.sh
. "$(dirname "$0")/common.sh"

shapes="2x64 3x96 4x128"
for shape in $shapes; do
    sweep $shape parallel sequential
    printf '\n%s: %s\n\n' $shape "$(shape_of $shape)"
    compare_blocks $shape --svg=q2/$shape.svg
done
# Least squares of log loss on log compute, over the sizes' means; compute is 6 x parameters x tokens.
for block in parallel sequential; do for shape in $shapes; do
    # shellcheck disable=SC2046
    "$(program parallel)" compare --json $(folders $shape $block) | sed 's/"runs".*//' >q2/group.json
    echo $block "$(field parameters q2/group.json)" "$(field loss q2/group.json)" \
        "$(tail -n 1 "$(folder_of $shape $block 1)/log.csv" | cut -d , -f 2)"
done; done | awk '
    BEGIN { print "\nLoss against compute C, in TFLOP.\n\n| block | C | fitted loss | largest miss |\n|---|---|---|---|" }
    { n++; x[n] = log(6 * $2 * $4 / 1e12); y[n] = log($3); mean_x += x[n] / 3; mean_y += y[n] / 3 }
    n == 3 {
        for (i = 1; i <= n; i++) { xy += (x[i] - mean_x) * (y[i] - mean_y); xx += (x[i] - mean_x) ^ 2 }
        for (i = 1; i <= n; i++) {
            miss = (exp(y[i]) - exp(mean_y + xy / xx * (x[i] - mean_x))) ^ 2
            if (miss > worst) worst = miss
        }
        printf "| %s | %.3g, %.3g, %.3g | %.4f C^%.4f | %.4f |\n", $1, exp(x[1]), exp(x[2]), exp(x[3]),
            exp(mean_y - xy / xx * mean_x), xy / xx, sqrt(worst)
        n = mean_x = mean_y = xy = xx = worst = 0
    }'
