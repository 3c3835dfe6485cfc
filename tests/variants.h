// For tests of the model: walking through every variant, and models and batches with nothing left at zero.
#pragma once
#include "../model.h"
#include "check.h"

// Counts through all values of all switches, a fork's own too. Returns false when they are back at the defaults.
static bool next_variant(void) {
    for (Switch *s = switches; s < switches + switch_count; s++) {
        if (switch_value_name(s, ++*s->value)) return true;
        *s->value = 0;
    }
    return false;
}

// A fresh model has zeros where it writes to the stream, which would hide everything before them.
static Model random_model(Shape shape, bool training) {
    Model m = new_model(shape, training);
    for (Tensor *t = m.tensors; t < m.tensors + m.tensor_count; t++) {
        double spread = t->role == GAIN || t->role == BIAS ? 0.3 : 1.5 / sqrt((double)t->value.columns);
        for (long i = 0; i < t->value.rows; i++)
            for (long j = 0; j < t->value.columns; j++)
                *at(t->value, i, j) = (real)((t->role == GAIN) + spread * any_signed());
    }
    return m;
}

static Pass random_batch(const Model *m, long sequences, long length, Purpose purpose) {
    Pass p = new_pass(m, sequences, length, purpose);
    for (long t = 0; t < token_count(&p); t++) {
        p.tokens[t] = (int)any_between(0, m->shape.vocab - 1);
        p.targets[t] = (int)any_between(0, m->shape.vocab - 1);
    }
    return p;
}

static Matrix copy_of(Matrix m) {
    Matrix twin = new_matrix(m.rows, m.columns);
    copy(twin, m);
    return twin;
}

// Infinite if either holds a NaN.
static double largest_difference(Matrix a, Matrix b) {
    double most = 0;
    for (long i = 0; i < a.rows; i++)
        for (long j = 0; j < a.columns; j++) {
            double difference = fabs((double)*at(a, i, j) - (double)*at(b, i, j));
            most = isnan(difference) ? INFINITY : fmax(most, difference);
        }
    return most;
}

static Matrix all_logits(const Model *m, const Pass *p) {
    forward(m, p);
    return copy_of(logits_of(m, p, 0, token_count(p)));
}
