// A Learner is all that a step of training needs: a recipe, a model with its optimizers, and a text.
#pragma once
#include "../models/generator.h"
#include "log.h"
#include "ranks.h"
#include "sampled_softmax.h"

typedef struct Learner Learner;
typedef struct Run Run;

// The functions of train.c that the commands call. They are above the commands, so they are handed down.
typedef struct {
    void (*choose_optimizer)(const Options *, Tensor *);
    LogRow (*step)(Learner *, double progress);
    void (*train)(Run *);
} Trainer;

struct Learner {
    Options options;
    const Trainer *trainer;
    LanguageModel lm;
    Tokens text;
    long step;       // steps done
    long first_step; // where the schedule starts: 0, or where the run was extended

    const Optimizer *optimizers[8]; // those in use, up to a NULL
    Pass pass;
    Chances chances; // with --negatives
    double flops_per_token;
};

static const double NEW_EMBEDDING_BOOST = 25; // see choose_optimizer() in train.c
enum { CLOSING_TOKENS = 300 };                // the most in a sample that a run shows

static long step_sequences(const Options *o) { return o->batch * o->accumulate; }
static long step_tokens(const Options *o) { return step_sequences(o) * o->context; }
static bool holds_out(const Options *o) { return o->split != SPLIT_NONE; }

static long pass_tokens(const Learner *l) { return l->text.count / MAX(1, l->text.passes); }
static double passes_until(const Learner *l, double step) { return step * step_tokens(&l->options) / pass_tokens(l); }

// From 0 to 1.
static double progress_by_steps(const Learner *l) {
    return (double)(l->step - l->first_step) / (l->options.steps - l->first_step);
}

// The weights that take part in matmuls, which is all but those of the tables.
static long dense_parameters(const Model *m) {
    long count = m->parameters;
    for (long i = 0; i < m->ngrams.count; i++) count -= m->ngrams.tables[i].rows * m->shape.width;
    return count;
}

// A step of such a model may take seconds.
static bool is_large(double dense_parameters) { return dense_parameters > 1e7; }

// Gives the model its optimizers with their state, and a pass.
static void allocate_training(Learner *l) {
    Options *o = &l->options;
    Model *m = &l->lm.model;
    if (o->precision == AUTO_PRECISION) o->precision = fastest_precision();
    for (Tensor *t = m->tensors; t->name; t++) {
        l->trainer->choose_optimizer(o, t);
        for (long i = 0; i < MOST_STATES && t->optimizer->state[i]; i++)
            t->state[i] = new_matrix(m->arena, t->value.rows, t->optimizer->state_per_row ? 1 : t->value.columns);

        const Optimizer **listed = l->optimizers; // each is listed once
        while (*listed && *listed != t->optimizer) listed++;
        *listed = t->optimizer;
    }
    make_room_for_lookups(m->arena, &m->ngrams, step_tokens(o));
    l->pass = new_pass(m->arena, m, divide_up(o->batch, rank_count), o->context, true);
    if (m->arena->counting) return;

    l->flops_per_token = flops_per_token(m, l->pass);
    if (!o->negatives) return;
    if (m->shape.bias == FFN_BIASES) fail_usage("--negatives cannot be used with --bias ffn");
    l->chances = chances_in(&l->text, &l->pass, o->negatives);
    l->flops_per_token -= 6 * m->shape.width * (m->shape.vocab - sum(l->chances.present, m->shape.vocab));
}

// The memory for a run, but for its text: training, and at the end a copy of the best weights, which writes a sample.
static double training_bytes(const Options *o, Shape shape, const Trainer *trainer) {
    FREEING Arena arena = {.counting = true};
    allocate_training(&(Learner){*o, trainer, {new_model(&arena, shape, true)}});
    double bytes = arena.bytes + scratch_bytes(o->context);

    double overhead = 12e6 + 400 * shape.vocab; // the program, its buffers for files, and the tokenizer
    return o->command == BENCH ? bytes : bytes + overhead + generator_bytes(shape, 16, CLOSING_TOKENS + 1);
}

static void require_training_memory(double bytes) {
    require_memory(bytes, "training", "try a smaller --batch, --context, --width or --layers");
}

static void fail_diverged(const Learner *l) {
    fail("the loss or gradient is not finite at step %ld. The last good save is kept; try a lower --lr than %g",
         l->step, l->options.lr);
}
