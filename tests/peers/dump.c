// dump FILE "BLOCK=... POS=... MIXER=..." "layers=2 ..." "batch=7 ...": the switches, the shape and other options.
// Writes what test_training.py checks against PyTorch: the starting weights, the logits and gradients of the first
// batch, and the batches, losses and last weights of twenty real training steps.
#include "../training.h"

enum { VOCAB = 50, STEPS = 20 };
static NamedTensor list[1000];
static long listed;

static void keep(const char *name, Matrix m) { list[listed++] = (NamedTensor){name, copy_of(m), false}; }

static void keep_tensors(const Model *m, const char *kind, bool gradients) {
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        if (!gradients || !t->lookups) keep(format("%s.%s", kind, t->name), gradients ? t->gradient : t->value);
}

int main(int count, char **words) {
    if (count != 5) fail_usage("see the top of dump.c");
    set_switches(words[2]);
    Shape shape = shape_of(format("%s vocab=%d", words[3], VOCAB));
    Learner run = random_run(shape, format("%s lr=0.003 steps=%d clip=0.5 precision=fp32", words[4], STEPS));
    const Options *o = &run.options;
    Model *m = &run.lm.model;
    use_threads(2);

    keep_tensors(m, "first", false);
    compute_gradient(&run);
    keep_tensors(m, "gradient", true);
    keep("logits", logits_of(m, &run.pass, 0, token_count(&run.pass)));
    Matrix drawn = new_matrix(&lasting, STEPS, VOCAB); // 1 for the ids that each step drew
    for (Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) clear(t->gradient);
    Matrix tokens = new_matrix(&lasting, STEPS, step_tokens(o)), targets = copy_of(tokens),
           losses = new_matrix(&lasting, 1, STEPS);
    for (long step = 0; step < STEPS; step++) {
        losses.data[step] = (real)train_step(&run, progress_by_steps(&run)).train_loss;
        uint64_t key = subkey(key_for(subkey(key_for(o->seed, "dropout"), step), "negatives"), 0);
        Sample s = o->negatives ? draw_sample(run.chances.drawn, VOCAB, key) : (Sample){0};
        for (long i = 0; i < s.count; i++) *at(drawn, step, s.ids[i]) = 1;
        for (long t = 0; t < tokens.columns; t++) {
            *at(tokens, step, t) = (real)run.pass.tokens[t];
            *at(targets, step, t) = (real)run.pass.targets[t];
        }
    }
    keep("drawn", drawn);
    if (o->negatives) keep("chances", (Matrix){run.chances.present, 1, VOCAB, VOCAB, 1});
    keep("tokens", tokens);
    keep("targets", targets);
    keep("losses", losses);
    keep_tensors(m, "last", false);
    write_tensors(at_path(words[1]), (NamedTensors){list, listed}, "");
    return 0;
}
