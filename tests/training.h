// For programs that take train.c's own steps: all of it but its main, and a run on random tokens.
#pragma once
#define main train_main
#include "../train.c"
#undef main
#include "variants.h"

// The same weights and text every time.
static Learner random_run(Shape shape, const char *settings) {
    Learner run = {.options = default_options(), .trainer = &TRAINER};
    suggest(&run.options, format("%s lr=0.01 ngram_lr=0.1", settings));
    run.options.shape = shape;

    test_seed = 1;
    run.lm.model = random_model(shape, true);
    run.text = (Tokens){allocate(5000, sizeof(int)), 5000, sizeof(int)};
    for (long i = 0; i < run.text.count; i++) ((int *)run.text.ids)[i] = (int)any_between(0, shape.vocab - 1);
    allocate_training(&run);
    return run;
}
