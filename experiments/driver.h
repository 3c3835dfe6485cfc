// What the drivers share: all of train.c but its main, with every switch a variable (see tests/tests.mk).
#pragma once
#define main train_main
#include "../train.c"
#undef main

static Arena lasting;

static void begin_driver(bool used_rightly, const char *usage) {
    if (!used_rightly) fail_usage("usage: %s", usage);
    use_threads(1);
    flush_denormals();
}

// A made-up task: fills the pass's tokens and targets from a key. `size` says how hard it is.
typedef void Task(Pass *, long size, uint64_t key);

// Gives the run a new model, and trains it on the task.
static inline void learn_task(Learner *run, Task *fill, long size) {
    Model *m = &run->lm.model;
    *m = new_model(&lasting, shape_from_options(&run->options), true);
    initialise(m, run->options.seed);
    allocate_training(run);
    Pass *p = &run->pass;
    while (progress_by_steps(run) < 1) {
        double rate = learning_rate(run, progress_by_steps(run));
        fill(p, size, subkey(key_for(run->options.seed, "training"), run->step++));
        forward(m, p);
        cross_entropy(m, p, 1 / (real)token_count(p));
        backward(m, p);
        update_weights(run, gradient_norm(m), rate);
    }
}

// Of the targets from position `first` on, in new sequences of this length.
static inline double percent_right(const Learner *run, Task *fill, long size, long first, long length) {
    const Model *m = &run->lm.model;
    Pass p = new_pass(&lasting, m, run->options.batch, length, false);
    double right = 0, asked = 0;
    for (long batch = 0; batch < 8; batch++) {
        fill(&p, size, subkey(key_for(run->options.seed, "test"), batch));
        forward(m, &p);
        for (long t = 0; t < token_count(&p); t++) {
            if (t % length < first || p.targets[t] < 0) continue;
            const real *logits = logits_of(m, &p, t, 1).data;
            right += logits[p.targets[t]] == maximum(logits, m->shape.vocab);
            asked++;
        }
    }
    return 100 * right / asked;
}

static inline Tokens read_tokens(LanguageModel *lm, const char *path) {
    Bytes text = read_text(&(Reading){0}, &path, 1);
    Tokens tokens = encode_and_free(&lm->tokenizer, text);
    if (tokens.count <= lm->model.shape.context) fail("%s is shorter than the model's context", path);
    return tokens;
}
