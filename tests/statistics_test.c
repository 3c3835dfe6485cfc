// The statistics of `compare`, against closed forms and printed tables.
#include "check.h"

#include "../lib/base/statistics.h"

#define CHECK_NEAR(got, wanted)                                                                                        \
    CHECK(fabs((got) - (wanted)) < 1e-5, "%s is %.8f, not %.8f", #got, got, (double)(wanted))

int main(void) {
    CHECK_NEAR(student_t95(1), tan(0.475 * acos(-1)));
    CHECK_NEAR(student_t95(2), 0.95 * sqrt(2 / (1 - 0.95 * 0.95)));
    CHECK_NEAR(student_t95(4), 2.776445);
    CHECK_NEAR(student_t95(9), 2.262157);
    CHECK_NEAR(student_t95(30), 2.042272);
    CHECK_NEAR(student_t95(1e6), 1.959966);

    Summary five = summarise((double[]){1, 2, 3, 4, 5}, 5), one = summarise((double[]){7}, 1);
    CHECK_NEAR(five.mean, 3);
    CHECK_NEAR(five.deviation, sqrt(2.5));
    CHECK_NEAR(estimate_mean(five).margin, 2.776445 * sqrt(0.5));
    CHECK(one.mean == 7 && isnan(one.deviation) && isnan(estimate_mean(one).margin), "one number has no spread");

    // Welch's freedom is 2 (n - 1) for like samples, and that of the one with all the spread if the other has none.
    Summary shifted = {5, 4, sqrt(2.5)}, constant = {3, 1, 0};
    CHECK_NEAR(estimate_difference(shifted, five).value, 1);
    CHECK_NEAR(estimate_difference(shifted, five).margin, 2.306004);
    CHECK_NEAR(estimate_difference(five, constant).margin, 2.776445 * sqrt(0.5));
    CHECK(estimate_difference(constant, constant).margin == 0, "no spread gives no margin");
    CHECK(isnan(estimate_difference(one, five).margin), "one number gives no interval");

    double odd[] = {9, 1, 2}, even[] = {9, 1, 2, 4};
    CHECK(median_of(odd, 3) == 2 && median_of(even, 4) == 3 && isnan(median_of(odd, 0)), "medians");
    return report("statistics_test");
}
