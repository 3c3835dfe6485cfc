// Trains a model to repeat the random symbol from k places back, and prints the percentage that it then gets right on
// new sequences. Guessing gets one in SYMBOLS.
#include "driver.h"

enum { SYMBOLS = 16, NO_SYMBOL = SYMBOLS, CONTEXT = 64, TEST_BATCHES = 8 };

static void fill_with_symbols(Pass *p, long k, uint64_t key) {
    for (long t = 0; t < token_count(p); t++) {
        p->tokens[t] = (int)(subkey(key, t) % SYMBOLS);
        p->targets[t] = t % CONTEXT < k ? NO_SYMBOL : p->tokens[t - k];
    }
}

static double percent_right(const Model *m, Pass *p, long k, uint64_t key) {
    long right = 0;
    for (long batch = 0; batch < TEST_BATCHES; batch++) {
        fill_with_symbols(p, k, subkey(key, batch));
        forward(m, p);
        for (long t = 0; t < token_count(p); t++) {
            const real *logits = logits_of(m, p, t, 1).data;
            right += t % CONTEXT >= k && logits[p->targets[t]] == maximum(logits, SYMBOLS + 1);
        }
    }
    return 100.0 * (double)right / (double)(TEST_BATCHES * p->sequences * (CONTEXT - k));
}

int main(int count, char **words) {
    begin_driver(count == 5, "repeat_symbol SWITCHES K STEPS SEED");
    set_switches(words[1]);
    Run run = {.options = default_options(), .trainer = &TRAINER};
    Options *o = &run.options;
    long k = strtol(words[2], NULL, 10);
    if (k < 1 || k >= CONTEXT) fail_usage("K must be from 1 to %d", CONTEXT - 1);
    suggest(o, format("steps=%s seed=%s context=%d vocab=%d", words[3], words[4], CONTEXT, SYMBOLS + 1));
    suggest(o, "layers=2 heads=2 width=64 batch=12 lr=3e-3");

    Model *m = &run.lm.model;
    *m = new_model(&lasting, shape_from_options(o), true);
    initialise(m, o->seed);
    allocate_training(&run);
    Pass *p = &run.pass;
    while (progress(&run) < 1) {
        double rate = learning_rate(&run);
        fill_with_symbols(p, k, subkey(key_for(o->seed, "training"), run.step++));
        forward(m, p);
        cross_entropy(m, p, 1 / (real)token_count(p));
        backward(m, p);
        update_weights(&run, gradient_norm(m), rate);
    }
    printf("%.3f\n", percent_right(m, p, k, key_for(o->seed, "test")));
    return 0;
}
