// train bench: times real training steps on random tokens.
#pragma once
#include "../base/statistics.h"
#include "../run/learner.h"
#include "../run/presets.h"

static void print_profile(bool json, long steps, double seconds) {
    Timer *rest = timers;
    double accounted = 0;
    for (; rest->name; rest++) accounted += rest->seconds;
    *rest = (Timer){"other (serial)", seconds - accounted, 0};
    printf(json ? ", \"profile\": {" : "\noperation             ms a step   share   GFLOP/s\n");
    for (const Timer *t = timers; t <= rest; t++) {
        double ms = 1e3 * t->seconds / steps, gflops = t->flops ? t->flops / t->seconds / 1e9 : 0;
        const char *speed = gflops ? format("  %8.1f", gflops) : "";
        if (json) printf("\"%s\": {\"ms\": %.17g, \"gflops\": %.17g}%s", t->name, ms, gflops, t < rest ? ", " : "}");
        else printf("%-20s %10.3f  %5.1f%%%s\n", t->name, ms, 100 * t->seconds / seconds, speed);
    }
}

// A learner on random tokens, with two steps taken so that all its memory has been touched.
static Learner start_bench(Options o, const Trainer *trainer) {
    Shape shape = shape_from_options(&o);
    require_training_memory(training_bytes(&o, shape, trainer));
    o.lr = o.ngram_lr = 1e-4;
    o.given.warmup = GIVEN;

    long count = o.context + 100000;
    int *ids = allocate(count, sizeof(int));
    for (long i = 0; i < count; i++) ids[i] = scramble(i) % shape.vocab;
    Learner l = {o, trainer, {new_model(new_arena(), shape, true)}, {ids, count, sizeof(int)}};
    initialise(&l.lm.model, o.seed);
    allocate_training(&l);
    for (int warm_up = 0; warm_up < 2; warm_up++) trainer->step(&l, 0);
    return l;
}

typedef struct {
    long steps;
    double total, median; // seconds
} Timing;

// Takes steps for `wanted_seconds`, but at least and at most so many.
static Timing time_steps(Learner *l, long least_steps, long most_steps, double wanted_seconds) {
    SCOPED double *times = NULL;
    double total = 0;
    long steps = 0;
    do {
        double start = working_seconds();
        l->trainer->step(l, 0);
        double seconds = least_across_ranks(working_seconds() - start);
        PUSH(times, steps, seconds);
        total += seconds;
    } while (steps < least_steps || (total < wanted_seconds && steps < most_steps));
    return (Timing){steps, total, median_of(times, steps)};
}

static void bench_command(const Options *o, const Trainer *trainer) {
    Learner l = start_bench(with_preset(*o), trainer);
    profiling = o->profile;
    Timing timing = o->given.steps ? time_steps(&l, o->steps, MANY, 0) : time_steps(&l, 5, MANY, 3);
    if (is_muted) return;

    double ms = 1e3 * timing.median, rate = step_tokens(&l.options) / timing.median, peak = peak_megabytes();
    double gflops = rate * l.flops_per_token / 1e9;
    const char *line = "%.2f ms a step, %.0f tokens/s, %.1f GFLOP/s, %.0f MB at the peak (%ld parameters, %ld threads)";
    const char *json = "{\"step_ms\": %.17g, \"tokens_per_s\": %.17g, \"gflops\": %.17g, \"peak_mb\": %.17g, "
                       "\"parameters\": %ld, \"threads\": %ld";
    if (o->json) printf(json, ms, rate, gflops, peak, l.lm.model.parameters, thread_count());
    else say(stdout, line, ms, rate, gflops, peak, l.lm.model.parameters, thread_count());
    if (o->profile) print_profile(o->json, timing.steps, timing.total);
    if (o->json) puts("}");
}
