// Means, spreads and confidence intervals of a few noisy numbers. A result that needs more numbers is NaN.
#pragma once
#include "base.h"

typedef struct {
    double count, mean, deviation;
} Summary;

typedef struct {
    double value, margin; // the interval is value - margin to value + margin
} Estimate;

static Summary summarise(const double *x, long count) {
    double total = 0, squares = 0;
    for (long i = 0; i < count; i++) total += x[i];
    double mean = total / count;
    for (long i = 0; i < count; i++) squares += pow(x[i] - mean, 2);
    return (Summary){count, mean, count > 1 ? sqrt(squares / (count - 1)) : NAN};
}

// Leaves x sorted.
static double median_of(double *x, long count) {
    qsort(x, count, sizeof *x, in_rising_order);
    return count ? (x[count / 2] + x[(count - 1) / 2]) / 2 : NAN;
}

// The t for which Student's distribution has `confidence` between -t and t. The degrees of freedom are at least 1, and
// need not be whole. With t = sqrt(freedom) tan(angle), the density is in proportion to cos(angle)^(freedom - 1). Its
// area is added up from 0 in thin strips, until half of that share of the whole is covered.
static double student_t(double freedom, double confidence) {
    double area_left = confidence / 2 * sqrt(acos(-1)) * exp(lgamma(freedom / 2) - lgamma((freedom + 1) / 2));
    double strip = 1e-4 / sqrt(freedom);
    for (double angle = 0;; angle += strip) {
        double height = pow(cos(angle + strip / 2), freedom - 1);
        if (isnan(area_left) || height * strip >= area_left) return sqrt(freedom) * tan(angle + area_left / height);
        area_left -= height * strip;
    }
}

static Estimate estimate_mean(Summary s, double confidence) {
    return (Estimate){s.mean, s.count > 1 ? student_t(s.count - 1, confidence) * s.deviation / sqrt(s.count) : NAN};
}

// The mean of a less that of b, for unrelated samples whose spreads may differ (Welch).
static Estimate estimate_difference(Summary a, Summary b, double confidence) {
    double u = a.deviation * a.deviation / a.count; // the variance of a's mean
    double v = b.deviation * b.deviation / b.count;
    if (u + v == 0) return (Estimate){a.mean - b.mean, 0};
    double freedom = (u + v) * (u + v) / (u * u / (a.count - 1) + v * v / (b.count - 1));
    return (Estimate){a.mean - b.mean, student_t(freedom, confidence) * sqrt(u + v)};
}
