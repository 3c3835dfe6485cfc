// compare --scaling: fits L = E + A / N^alpha + B / D^beta to runs of N parameters and D tokens.
#pragma once
#include "groups.h"

typedef struct {
    double flops, parameters, tokens, loss;
} Outcome;

enum { LAW_E, LAW_A, LAW_B, ALPHA, BETA, TERMS, RESAMPLES = 200 };
typedef struct {
    double x[TERMS], misfit;
} Law;

static double predicted(Law law, double parameters, double tokens) {
    const double *x = law.x;
    return x[LAW_E] + x[LAW_A] * pow(parameters, -x[ALPHA]) + x[LAW_B] * pow(tokens, -x[BETA]);
}
// Relative to the run's loss.
static double law_error(Law law, Outcome run) { return predicted(law, run.parameters, run.tokens) / run.loss - 1; }

// Once the exponents are given, the law is linear in E, A and B. This finds those by least squares of the relative
// errors: it sums up the normal equations, and solves them by Gauss-Jordan elimination. If E comes out negative, it
// solves again with E held at 0.
static Law fit_factors(const Outcome *runs, long count, double alpha, double beta, bool with_e) {
    double sums[3][4] = {0};
    for (const Outcome *r = runs; r < runs + count; r++) {
        double terms[4] = {1, pow(r->parameters, -alpha), pow(r->tokens, -beta), r->loss};
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 4; j++) sums[i][j] += terms[i] * terms[j] / (r->loss * r->loss);
    }
    for (int pivot = with_e ? LAW_E : LAW_A; pivot < 3; pivot++)
        for (int i = 0; i < 3; i++) {
            if (i == pivot) continue;
            for (int j = 3; j >= pivot; j--) sums[i][j] -= sums[i][pivot] / sums[pivot][pivot] * sums[pivot][j];
        }

    Law law = {{with_e ? sums[0][3] / sums[0][0] : 0, sums[1][3] / sums[1][1], sums[2][3] / sums[2][2], alpha, beta}};
    if (law.x[LAW_E] < 0) return fit_factors(runs, count, alpha, beta, false);
    for (long i = 0; i < count; i++) law.misfit += pow(law_error(law, runs[i]), 2);
    if (!(law.x[LAW_A] > 0 && law.x[LAW_B] > 0)) law.misfit = INFINITY;
    return law;
}

// Searches the exponents, from 0.01 to 2, on ever finer grids about the best.
static Law fit_law(const Outcome *runs, long count) {
    Law best = {{[ALPHA] = 1, [BETA] = 1}, INFINITY};
    for (int level = 0; level < 7; level++) {
        Law centre = best;
        double step = 0.1 / pow(4, level);
        for (int i = -10; i <= 10; i++)
            for (int j = -10; j <= 10; j++) {
                double alpha = fmin(2, fmax(0.01, centre.x[ALPHA] + step * j));
                double beta = fmin(2, fmax(0.01, centre.x[BETA] + step * i));
                Law law = fit_factors(runs, count, alpha, beta, true);
                if (law.misfit < best.misfit) best = law;
            }
    }
    return best;
}

// 95% intervals, by the bootstrap: the law is fitted again to its own predictions, with its errors drawn anew.
static void bootstrap(Law law, const Outcome *runs, long count, double low[TERMS], double high[TERMS]) {
    double fits[TERMS][RESAMPLES], inflation = sqrt((double)count / (count - TERMS));
    Outcome *made = memcpy(allocate(count, sizeof *made), runs, count * sizeof *made);
    for (long n = 0; n < RESAMPLES; n++) {
        for (long i = 0; i < count; i++) {
            double error = inflation * law_error(law, runs[subkey(n, i) % count]);
            made[i].loss = predicted(law, runs[i].parameters, runs[i].tokens) / (1 + error);
        }
        Law again = fit_law(made, count);
        for (int term = 0; term < TERMS; term++) fits[term][n] = again.x[term];
    }
    for (int term = 0; term < TERMS; term++) {
        qsort(fits[term], RESAMPLES, sizeof(double), in_rising_order);
        low[term] = fmin(law.x[term], fits[term][RESAMPLES / 40]);
        high[term] = fmax(law.x[term], fits[term][RESAMPLES - 1 - RESAMPLES / 40]);
    }
}

// The N and D of least loss for `flops`. FLOPs are taken to be in proportion to N D, as they were in the run `like`.
static Outcome best_for(Law law, double flops, Outcome like) {
    const double *x = law.x, product = flops / like.flops * like.parameters * like.tokens;
    double n = pow(x[ALPHA] * x[LAW_A] / (x[BETA] * x[LAW_B]) * pow(product, x[BETA]), 1 / (x[ALPHA] + x[BETA]));
    return (Outcome){flops, n, product / n, predicted(law, n, product / n)};
}

static void draw_law(const char *path, Law law, const Outcome *runs, long count, const char *unit) {
    double origin = floor(log10(runs->flops));
    Point *points = allocate(2 * count, sizeof *points);
    Curve *curves = allocate(count + 1, sizeof *curves);
    for (long i = 0; i < count; i++) {
        points[i] = (Point){log10(runs[i].flops) - origin, runs[i].loss};
        points[count + i] = (Point){points[i].x, best_for(law, runs[i].flops, runs[count - 1]).loss};
        curves[i] = (Curve){points + i, 1};
    }
    curves[count] = (Curve){points + count, count, 1};

    Chart chart = {0, format("log10(FLOPs / 1e%.0f)", origin), format("loss, %s", unit)};
    draw_chart(at_path(path), chart, curves, count + 1, WORDS("runs", "the law, at the best size for the FLOPs"));
}

static void require_enough_runs(const Outcome *runs, long count) {
    Lookup sizes = {0}, lengths = {0}, pairs = {0};
    for (const Outcome *r = runs; r < runs + count; r++) {
        lookup_set(&sizes, r->parameters, 0);
        lookup_set(&lengths, r->tokens, 0);
        lookup_set(&pairs, subkey(r->parameters, r->tokens), 0);
    }
    if (sizes.count < 3 || lengths.count < 3 || pairs.count < 7)
        fail("too few runs for --scaling: it needs 3 sizes, 3 lengths and 7 pairs of them, and has %ld, %ld and %ld",
             sizes.count, lengths.count, pairs.count);
}

static void report_scaling(const Group *groups, long group_count, const char *unit, const Options *o) {
    Outcome *runs = NULL;
    long count = 0;
    for (const Group *g = groups; g < groups + group_count; g++)
        for (long i = 0; i < g->count; i++) {
            const Trial *t = g->trials[i];
            PUSH(runs, count, (Outcome){t->costs[FLOPS], t->costs[PARAMETERS], t->costs[TOKENS], t->loss});
        }
    require_enough_runs(runs, count);
    qsort(runs, count, sizeof *runs, in_rising_order);
    long smaller = count - 1; // all but the largest run and its other seeds
    while (smaller && runs[smaller - 1].flops == runs[count - 1].flops) smaller--;

    Law law = fit_law(runs, count), without = fit_law(runs, smaller);
    if (isinf(law.misfit)) fail("no such law fits these runs: their loss does not fall with both size and length");
    Outcome largest = runs[count - 1];
    double low[TERMS], high[TERMS], error = fabs(law_error(without, largest));
    bootstrap(law, runs, count, low, high);

    printf(o->json ? "{\"unit\": \"%s\"" : "L = E + A / N^alpha + B / D^beta, in %s, with 95%% intervals:\n", unit);
    for (int term = 0; term < TERMS; term++) {
        const char *name = choice_at("E|A|B|alpha|beta", term);
        if (o->json) printf(", \"%s\": %g, \"%s_interval\": [%g, %g]", name, law.x[term], name, low[term], high[term]);
        else printf("  %-6s%.4g (%.4g to %.4g)\n", name, law.x[term], low[term], high[term]);
    }
    if (o->svg) draw_law(o->svg, law, runs, count, unit);
    if (o->json) {
        Outcome best = best_for(law, largest.flops, largest);
        printf(", \"held_out_error\": %g, \"flops\": %g, \"best_parameters\": %g, \"best_tokens\": %g}\n", error,
               best.flops, best.parameters, best.tokens);
        return;
    }

    printf("Fitted without the run of most FLOPs, it misses that one by %.2f%%.\n", 100 * error);
    for (int power = 0; power < 3; power++) {
        Outcome best = best_for(law, largest.flops * pow(10, power), largest);
        printf("For %.2g FLOPs: N = %.3g, D = %.3g (%.0f a parameter), loss %.3f\n", best.flops, best.parameters,
               best.tokens, best.tokens / best.parameters, best.loss);
    }
}
