// dump FILE LAYERS HEADS WIDTH CONTEXT BATCH WINDOW OPTIMIZER "BLOCK=... POS=... MIXER=..."
// Writes what test_training.py checks against PyTorch: the starting weights, the logits and gradients of the first
// batch, and the batches, losses and last weights of twenty real training steps.
#define main train_main
#include "../../train.c"
#undef main
#include "../variants.h"

enum { STEPS = 20 };
static NamedTensor list[1000];
static long listed;

static void keep(const char *name, Matrix m) { list[listed++] = (NamedTensor){name, copy_of(m), false}; }

static void keep_tensors(const Model *m, const char *kind, bool gradients) {
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        keep(format("%s.%s", kind, t->name), gradients ? t->gradient : t->value);
}

int main(int count, char **words) {
    if (count != 10) fail_usage("see the top of dump.c");
    while (!same(describe_switches(), words[9]))
        if (!next_variant()) fail_usage("no variant is %s", words[9]);
    Run run = {.options = default_options()};
    Options *o = &run.options;
    long *sizes[] = {&o->layers, &o->heads, &o->width, &o->context, &o->batch, &o->window};
    for (long i = 0; i < COUNT(sizes); i++) *sizes[i] = strtol(words[2 + i], NULL, 10);
    o->optimizer = words[8], o->lr = 0.003, o->steps = STEPS, o->vocab = 50, o->clip = 0.5;
    Model *m = &run.lm.model;
    *m = random_model(shape_from_options(o), true);
    run.text = (Tokens){allocate(5000, sizeof(int)), 5000, sizeof(int)};
    for (long i = 0; i < run.text.count; i++) ((int *)run.text.ids)[i] = (int)any_between(0, o->vocab - 1);
    allocate_training(&run);
    use_threads(2);

    keep_tensors(m, "first", false);
    compute_gradient(&run);
    keep_tensors(m, "gradient", true), keep("logits", logits_of(m, &run.pass, 0, token_count(&run.pass)));
    for (Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) clear(t->gradient);
    Matrix tokens = new_matrix(STEPS, step_tokens(o)), targets = copy_of(tokens), losses = new_matrix(1, STEPS);
    for (long step = 0; step < STEPS; step++) {
        losses.data[step] = (real)train_step(&run).train_loss;
        for (long t = 0; t < tokens.columns; t++)
            *at(tokens, step, t) = (real)run.pass.tokens[t], *at(targets, step, t) = (real)run.pass.targets[t];
    }
    keep("tokens", tokens), keep("targets", targets), keep("losses", losses), keep_tensors(m, "last", false);
    write_tensors(words[1], list, listed, &(Bytes){0});
    return 0;
}
