// Trains a model to repeat the random symbol from k places back, and prints the percentage that it then gets right on
// new sequences. Guessing gets one in SYMBOLS.
#include "driver.h"

enum { SYMBOLS = 16, NO_SYMBOL = SYMBOLS, CONTEXT = 64 };

static void fill_with_symbols(Pass *p, long k, uint64_t key) {
    for (long t = 0; t < token_count(p); t++) {
        p->tokens[t] = (int)(subkey(key, t) % SYMBOLS);
        p->targets[t] = t % CONTEXT < k ? NO_SYMBOL : p->tokens[t - k];
    }
}

int main(int count, char **words) {
    begin_driver(count == 5, "repeat_symbol SWITCHES K STEPS SEED");
    set_switches(words[1]);
    Learner run = {.options = default_options(), .trainer = &TRAINER};
    Options *o = &run.options;
    long k = strtol(words[2], NULL, 10);
    if (k < 1 || k >= CONTEXT) fail_usage("K must be from 1 to %d", CONTEXT - 1);
    suggest(o, format("steps=%s seed=%s context=%d vocab=%d", words[3], words[4], CONTEXT, SYMBOLS + 1));
    suggest(o, "layers=2 heads=2 width=64 batch=12 lr=3e-3");

    learn_task(&run, fill_with_symbols, k);
    printf("%.3f\n", percent_right(&run, fill_with_symbols, k, k, CONTEXT));
    return 0;
}
