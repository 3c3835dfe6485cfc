// The statistics of `compare`, against closed forms and printed tables.
#include "../lib/commands/scaling.h"
#include "check.h"

#define CHECK_NEAR(got, wanted)                                                                                        \
    CHECK(fabs((got) - (wanted)) < 1e-5, "%s is %.8f, not %.8f", #got, got, (double)(wanted))

// Sixteen made-up runs, with a relative noise.
static void check_law(Law truth, double noise) {
    Outcome runs[16];
    for (int i = 0; i < 16; i++) {
        runs[i] = (Outcome){.parameters = 2e4 * pow(3, i % 4), 1e5 * pow(4, floor(i / 4.0))};
        runs[i].flops = 6 * runs[i].parameters * runs[i].tokens;
        runs[i].loss = predicted(truth, runs[i].parameters, runs[i].tokens) * (1 + noise * any_signed());
    }
    Law law = fit_law(runs, 16);
    double low[TERMS], high[TERMS];
    if (noise) bootstrap(law, runs, 16, low, high);
    for (int term = ALPHA; term <= BETA; term++)
        CHECK(noise ? is_within(truth.x[term], low[term], high[term]) && high[term] - low[term] < 0.1
                    : fabs(law.x[term] - truth.x[term]) < 1e-3,
              "the exponent %g comes back as %g", truth.x[term], law.x[term]);

    Outcome best = best_for(law, 1e15, runs[0]);
    CHECK(fabs(6 * best.parameters * best.tokens / 1e15 - 1) < 1e-9 &&
              best.loss < predicted(law, best.parameters * 1.1, best.tokens / 1.1) &&
              best.loss < predicted(law, best.parameters / 1.1, best.tokens * 1.1),
          "the best size is not the best");
}

int main(void) {
    check_law((Law){{1.69, 406.4, 410.7, 0.34, 0.28}}, 0);
    check_law((Law){{0.5, 5, 3000, 0.12, 0.71}}, 0);
    check_law((Law){{1.2, 60, 90, 0.4, 0.35}}, 0.003);
    CHECK_NEAR(student_t(1, 0.95), tan(0.475 * acos(-1)));
    CHECK_NEAR(student_t(2, 0.95), 0.95 * sqrt(2 / (1 - 0.95 * 0.95)));
    CHECK_NEAR(student_t(4, 0.95), 2.776445);
    CHECK_NEAR(student_t(4, 0.99), 4.604095);
    CHECK_NEAR(student_t(9, 0.95), 2.262157);
    CHECK_NEAR(student_t(30, 0.95), 2.042272);
    CHECK_NEAR(student_t(1e6, 0.95), 1.959966);

    Summary five = summarise((double[]){1, 2, 3, 4, 5}, 5), one = summarise((double[]){7}, 1);
    CHECK_NEAR(five.mean, 3);
    CHECK_NEAR(five.deviation, sqrt(2.5));
    CHECK_NEAR(estimate_mean(five, 0.95).margin, 2.776445 * sqrt(0.5));
    CHECK(one.mean == 7 && isnan(one.deviation) && isnan(estimate_mean(one, 0.95).margin), "one number has no spread");

    // Welch's freedom is 2 (n - 1) for like samples, and that of the one with all the spread if the other has none.
    Summary shifted = {5, 4, sqrt(2.5)}, constant = {3, 1, 0};
    CHECK_NEAR(estimate_difference(shifted, five, 0.95).value, 1);
    CHECK_NEAR(estimate_difference(shifted, five, 0.95).margin, 2.306004);
    CHECK_NEAR(estimate_difference(five, constant, 0.95).margin, 2.776445 * sqrt(0.5));
    CHECK(estimate_difference(constant, constant, 0.95).margin == 0, "no spread gives no margin");
    CHECK(isnan(estimate_difference(one, five, 0.95).margin), "one number gives no interval");

    double odd[] = {9, 1, 2}, even[] = {9, 1, 2, 4};
    CHECK(median_of(odd, 3) == 2 && median_of(even, 4) == 3 && isnan(median_of(odd, 0)), "medians");
    return report("statistics_test");
}
