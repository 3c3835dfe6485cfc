// model.h on its own: a transformer learns to write five digits backwards, as in 31415=51413.
//   cc -O2 docs/examples/reverse.c -lm -o reverse && ./reverse
#include "../../lib/models/all_options.h"
#include "../../model.h"

enum { DIGITS = 5, EQUALS = 10, LENGTH = 2 * DIGITS, BATCH = 32, STEPS = 400 };

static void fill_batch(Pass *p, long step) {
    for (long s = 0; s < BATCH; s++) {
        int text[LENGTH + 1] = {[DIGITS] = EQUALS};
        for (long i = 0; i < DIGITS; i++) text[i] = text[LENGTH - i] = (int)(subkey(subkey(step, s), i) % 10);
        for (long t = 0; t < LENGTH; t++) {
            p->tokens[s * LENGTH + t] = text[t];
            p->targets[s * LENGTH + t] = t < DIGITS ? -1 : text[t + 1]; // only the answer counts
        }
    }
}

// The simplest optimizer that works well here: every weight moves by `rate`, against its gradient's sign.
static void update(const Model *m, real rate) {
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) {
        for (long i = 0; i < t->value.rows; i++)
            for (long j = 0; j < t->value.columns; j++)
                *at(t->value, i, j) -= rate * (real)((*at(t->gradient, i, j) > 0) - (*at(t->gradient, i, j) < 0));
        clear(t->gradient);
    }
}

int main(void) {
    Arena arena = {0};
    Model m = new_model(&arena, shape_of("vocab=11 context=10 layers=2 heads=2 width=32"), true);
    Pass p = new_pass(&arena, &m, BATCH, LENGTH, true);
    initialise(&m, 1);
    for (long step = 0; step < STEPS; step++) {
        fill_batch(&p, step);
        forward(&m, &p);
        double loss = cross_entropy(&m, &p, 1.0f / (BATCH * DIGITS)) / (BATCH * DIGITS);
        backward(&m, &p);
        update(&m, 0.004f * (real)(STEPS - step) / STEPS);
        if (step % 100 == 0) printf("step %3ld  loss %.3f\n", step, loss);
    }

    // Generation: the likeliest next token joins the text, which is then read again.
    p.tokens = (int[LENGTH + 1]){3, 1, 4, 1, 5, EQUALS};
    p.sequences = 1;
    for (p.length = DIGITS + 1; p.length <= LENGTH; p.length++) {
        forward(&m, &p);
        const real *logits = logits_of(&m, &p, p.length - 1, 1).data;
        for (int id = 0; id < EQUALS; id++)
            if (logits[id] > logits[p.tokens[p.length]]) p.tokens[p.length] = id;
    }
    for (long t = 0; t <= LENGTH; t++) putchar("0123456789="[p.tokens[t]]);
    putchar('\n');
    return 0;
}
