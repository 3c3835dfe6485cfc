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

static inline Tokens read_tokens(LanguageModel *lm, const char *path) {
    Bytes text = read_text(&(Reading){0}, &path, 1);
    Tokens tokens = encode_and_free(&lm->tokenizer, &text);
    if (tokens.count <= lm->model.shape.context) fail("%s is shorter than the model's context", path);
    return tokens;
}
