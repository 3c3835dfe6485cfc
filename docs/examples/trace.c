// Prints the numbers of docs/trace.md: one step of train.c's own code on a model that is small enough for a pencil.
#ifndef POS
#define POS NONE
#endif
#define main train_main
#include "../../train.c"
#undef main

static void show(const char *name, Matrix m) {
    for (long i = 0; i < m.rows; i++) {
        printf("%-14s", i ? "" : name);
        for (long j = 0; j < m.columns; j++) printf("%7.2f", round(100.0 * *at(m, i, j)) / 100 + 0.0); // never -0.00
        putchar('\n');
    }
}

static void set(const char *name, Matrix m, const real *values) {
    copy(m, (Matrix){(real *)values, m.rows, m.columns, m.columns, 1});
    show(name, m);
}

static void choose_weights(const Model *m) {
    const Layer *w = m->layers;
    set("E", m->tokens.value, (real[]){1, 0, 0, -1, 0, 1, 0, -1, 0, 0, 1, -1});
    for (long i = 0; i < 4; i++) {
        for (long part = 0; part < 3; part++) *at(w->qkv.weight.value, 4 * part + i, i) = 1;
        *at(w->out.weight.value, i, i) = 0.5f;
    }
    set("up weight", w->up.weight.value, (real[]){1, 0, 0, 0, 0, 1, 0, 0});
    set("down weight", w->down.weight.value, (real[]){0, 0, 1, 0, 0, 1, 0, 0});
}

static void show_forward(const Model *m, const Pass *p) {
    const Activations *a = p->layers, *top = a + 1;
    forward(m, p);
    show("x", a->x);
    show("normed", a->normed);

    Head h = {.q = columns(a->qkv, 0, 4), .k = columns(a->qkv, 4, 4), .window = 2};
    Matrix scores = new_matrix(m->arena, 2, 2), weights = new_matrix(m->arena, 2, 2);
    for (long t = 0; t < 2; t++) {
        for (long s = 0; s < 2; s++) *at(scores, t, s) = dot(row(h.q, t), row(h.k, s), 4) / 2;
        memcpy(row(weights, t), attention_probabilities(h, t), (t + 1) * sizeof(real));
    }
    show("S", scores);
    show("P", weights);
    show("mixed", a->mixed);
    show("up", a->up);
    show("hidden", a->hidden);
    show("next x", top->x);

    show("top", top->normed);
    Matrix logits = logits_of(m, p, 0, 2);
    show("logits", logits);
    for (long t = 0; t < 2; t++) softmax(row(logits, t), 3);
    show("probabilities", logits);
}

static double loss_with(const Model *m, const Pass *p, real *weight, real value) {
    real before = *weight;
    *weight = value;
    forward(m, p);
    *weight = before;
    return cross_entropy(m, p, 0) / 2;
}

int main(void) {
    Run run = {.options = default_options(), .trainer = &TRAINER};
    suggest(&run.options, "vocab=3 context=2 batch=1 layers=1 heads=1 width=4 ffn=2 bias=none precision=fp32");
    Model *m = &run.lm.model;
    *m = new_model(new_arena(), shape_from_options(&run.options), true);
    allocate_training(&run);
    initialise(m, 1);
    clear(m->layers->qkv.weight.value);
    choose_weights(m);

    Pass *p = &run.pass;
    p->tokens = (int[]){0, 1};
    p->targets = (int[]){1, 2};
    show_forward(m, p);
    real *weight = at(m->layers->down.weight.value, 2, 1);
    double below = loss_with(m, p, weight, 0.99f), above = loss_with(m, p, weight, 1.01f);

    forward(m, p);
    double loss = cross_entropy(m, p, 0.5f) / 2;
    show("losses", p->losses);
    printf("loss          %7.3f\n", loss);
    show("d_logits", p->logits);
    show("d_top", p->d.normed);
    clear(p->d.x);
    norm_backward(p, p->d.x, p->d.normed, p->layers[1].x, m->final_norm);
    show("d_next x", p->d.x);

    for (Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) clear(t->gradient);
    cross_entropy(m, p, 0.5f);
    backward(m, p);
    show("d_down", m->layers->down.weight.gradient);
    printf("loss at 0.99  %7.4f\nloss at 1.01  %7.4f\nslope         %7.2f\n", below, above, (above - below) / 0.02);

    const Tensor *down = m->tensors;
    while (!same(down->name, "layer.0.down.weight")) down++;
    run.options.clip = 0;
    run.step = 1;
    update_weights(&run, gradient_norm(m), 0.1);
    printf("mean          %7.3f\nsquare        %7.4f\n", *at(down->state[0], 2, 1), *at(down->state[1], 2, 1));
    printf("new weight    %7.2f\nnew loss      %7.3f\n", *weight, loss_with(m, p, weight, *weight));
    return 0;
}
