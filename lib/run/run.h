// A training run: all that it holds, and how far it has come.
#pragma once
#include "../models/generator.h"
#include "folder.h"
#include "score.h"
#include "signals.h"

enum { READING = 3 }; // of a new run

typedef struct Run Run;

// The functions of train.c that the commands call. They are above the commands, so they are handed down.
typedef struct {
    void (*choose_optimizer)(const Options *, Tensor *);
    LogRow (*step)(Run *);
    void (*train)(Run *);
} Trainer;

struct Run {
    Options options;
    const Trainer *trainer;
    LanguageModel lm;
    const Optimizer *optimizers[8]; // those in use, up to a NULL
    Pass pass;
    double flops_per_token;

    Tokens text, held_out;
    const char *sources, *text_checksum;  // the paths as JSON, and what they held
    const char *init_checksum;            // of the weights that --init gave
    const char *trained_before, *trained; // fingerprints: of the text that --init's model knew, and of that with ours
    double passes_before;                 // how often that model had seen this text
    const char *fitted;                   // the options that --preset auto chose, as in "width|dropout"; else NULL
    bool text_piped, val_piped;
    long reading; // the version of the rules by which its text is read

    long step;       // steps done
    double seconds;  // and the time they took, evaluation and saves included
    long first_step; // where the schedule starts: 0, or where the run was extended
    double first_second;
    bool ends_by_steps;  // a run by the clock also ends at --steps, because its text is used up by then
    long subset_windows; // held-out windows that each evaluation on the way scores
    long best_step;
    double best_loss; // on that subset; infinite before the first evaluation
    Score final;      // of the best weights, on more of scored_text(); zero until the run ends

    Log log;
    struct {
        Statistic *rows; // of stats.csv
        long count;
        long first_usual; // of this step's records, the first that is not a fork's
        Model before;     // the weights before the latest update, while a step is recorded
    } stats;
    Folder folder;                 // with MPI, only the leader has it open
    double clock_start, next_save; // on the clocks of working_seconds() and now()
    double save_seconds[2];        // how long the latest saves of the model and of the state took
    double closing_seconds;        // how long the saves at the end of the run will take
};

static bool is_auto(const Options *o) { return same(o->preset, "auto"); }
static long step_sequences(const Options *o) { return o->batch * o->accumulate; }
static long step_tokens(const Options *o) { return step_sequences(o) * o->context; }

static bool is_used_up(const Run *run) { return run->ends_by_steps && run->step >= run->options.steps; }
static bool holds_out(const Run *run) { return run->options.split != SPLIT_NONE; }
static const Tokens *scored_text(const Run *run) { return holds_out(run) ? &run->held_out : &run->text; }

// Such a run is there to learn its answers by heart, and ends when it has: see answers.h.
static bool learns_answers(const Run *run) { return run->text.counts && !holds_out(run); }

static double passes_over_text(const Run *run, long steps) {
    return (double)steps * (double)step_tokens(&run->options) / (double)run->text.count;
}

// The evaluations on the way, and the final one, score at most these shares of the tokens that were trained on.
// Where auto has minutes to make the best of, the final one is shorter.
static const double SUBSET_SHARE = 0.08, FINAL_SHARE = 0.22, SHORT_FINAL_SHARE = 0.02;

static long final_windows(const Run *run) {
    double share = run->fitted && run->options.minutes ? SHORT_FINAL_SHARE : FINAL_SHARE;
    long least = learns_answers(run) ? MAX(run->subset_windows, 100) : run->subset_windows;
    return MAX(least, (long)(share * (double)run->step * (double)step_sequences(&run->options)));
}

// How far the run has come, from 0 to 1. By the clock, it leaves time for the last evaluation and saves.
static double progress(const Run *run) {
    const Options *o = &run->options;
    double by_steps = (double)(run->step - run->first_step) / (double)(o->steps - run->first_step);
    if (!o->minutes) return by_steps;
    if (run->step == run->first_step) return 0;

    double scored = (double)MIN(final_windows(run) * o->context, scored_text(run)->count);
    double trained = (double)(run->step * step_tokens(o));
    double share = fmin(0.5, scored / trained);        // capped, because early on `trained` is tiny
    double scoring_seconds = run->seconds * share / 2; // a forward in fp32 takes about half as long as a step in int8
    double spent = run->seconds + scoring_seconds + run->closing_seconds - run->first_second;
    double by_clock = spent / (60 * o->minutes - run->first_second);
    return fmin(1, run->ends_by_steps ? fmax(by_steps, by_clock) : by_clock);
}

// Gives the run's model its optimizers with their state, and a pass.
static void allocate_training(Run *run) {
    Model *m = &run->lm.model;
    if (run->options.precision == AUTO_PRECISION) // a long-trained model has outliers that 8 bits serve badly
        run->options.precision = run->options.init && FAST_INT8 ? MIXED : fastest_precision();
    for (Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) {
        run->trainer->choose_optimizer(&run->options, t);
        for (long i = 0; i < MOST_STATES && t->optimizer->state[i]; i++)
            t->state[i] = new_matrix(m->arena, t->value.rows, t->optimizer->state_per_row ? 1 : t->value.columns);

        const Optimizer **listed = run->optimizers; // each is listed once
        while (*listed && *listed != t->optimizer) listed++;
        *listed = t->optimizer;
    }
    make_room_for_lookups(m->arena, &m->ngrams, step_tokens(&run->options));
    run->pass = new_pass(m->arena, m, divide_up(run->options.batch, rank_count), run->options.context, true);
    if (!m->arena->counting) run->flops_per_token = flops_per_token(m, run->pass);
}

enum { CLOSING_TOKENS = 300 }; // the most in a sample that a run shows

// The memory for a whole run: training, the text, and at the end a copy of the best weights, which writes a sample.
static double training_bytes(const Run *run, Shape shape) {
    FREEING Arena arena = {.counting = true};
    Run trial = {.options = run->options, .trainer = run->trainer, .lm.model = new_model(&arena, shape, true)};
    allocate_training(&trial);
    double bytes = arena.bytes + scratch_bytes(run->options.context);

    double overhead = 12e6 + 400 * (double)shape.vocab; // the program, its buffers for files, and the tokenizer
    if (run->options.command != BENCH) bytes += overhead + generator_bytes(shape, 16, CLOSING_TOKENS + 1);
    return bytes + (double)(run->text.count + run->held_out.count) * run->text.id_bytes;
}

static void require_training_memory(const Run *run, Shape shape) {
    require_memory(training_bytes(run, shape), "training", "try a smaller --batch, --context, --width or --layers");
}

// Sets run->seconds, and returns the signal that asks for a stop, or 0. All ranks get the same of both.
static int check_clock_and_signals(Run *run) {
    // A rank cannot tell that it waited for one that was paused, so the least time is the true one.
    run->seconds = least_across_ranks(working_seconds() - run->clock_start);
    run->closing_seconds = most_across_ranks(run->save_seconds[0] + run->save_seconds[1]);
    return (int)most_across_ranks(stop_signal);
}

// The weights that take part in matmuls, which is all but those of the tables.
static long dense_parameters(const Model *m) {
    long count = m->parameters;
    for (long i = 0; i < m->ngrams.count; i++) count -= m->ngrams.tables[i].rows * m->shape.width;
    return count;
}

// A step of such a model may take seconds.
static bool is_large(const Model *m) { return dense_parameters(m) > 1e7; }

static const double NEW_EMBEDDING_BOOST = 25; // see choose_optimizer() in train.c

static double rate_for_new_model(const Options *o) {
    return o->optimizer == MUON ? 0.02 : fmin(0.008, 0.003 * 128 / (double)o->width);
}

static double usual_rate(const Run *run) {
    const Options *o = &run->options;
    if (!o->init) return rate_for_new_model(o);
    double rate = rate_for_new_model(o) / 6; // trained weights want gentler steps, and long-trained ones gentler still
    return is_large(&run->lm.model) ? fmin(rate, o->optimizer == MUON ? 5e-4 : 1e-4) : rate;
}

static const char *advice_on_rate(const Run *run) {
    double usual = usual_rate(run), lr = run->options.lr;
    if (lr > usual) return format("try a lower --lr: the default for this shape is %.3g", usual);
    return format("try a lower --lr, such as %.3g", lr / 3);
}

static void fail_diverged(const Run *run) {
    fail("the loss or gradient is not finite at step %ld. %s keeps the last good save; %s", run->step,
         run->options.out ? run->options.out : "The run's folder", advice_on_rate(run));
}
