// Matrices that learn: a weight, its entry in a model's table, and the optimizer that moves it.
#pragma once
#include "../lib/kernels/matrix.h"

typedef struct {
    Matrix value, gradient;
} Weight;

static Weight weight_rows(Weight w, long i, long n) { return (Weight){rows(w.value, i, n), rows(w.gradient, i, n)}; }
static Weight weight_columns(Weight w, long j, long n) {
    return (Weight){columns(w.value, j, n), columns(w.gradient, j, n)};
}

// A role says how a tensor starts (initialise() in model.h) and how it learns (choose_optimizer() in train.c).
typedef enum { EMBEDDING, UNTIED_EMBEDDING, HEAD, READS_RESIDUAL, WRITES_RESIDUAL, GAIN, BIAS, TAPS, TABLE } Role;

// A table's gradient, which is zero but for a few rows: for each token of a step, what it adds, and to which row.
typedef struct {
    Matrix gradients; // [tokens, width]
    Matrix rows;      // [1, tokens]  from 1; 0 is none
} Lookups;

// What a starting value may follow from.
typedef struct {
    double place, uniform; // how far along its row it is, and a random number; both from 0 to 1
} Draw;

enum { MOST_STATES = 2 };

typedef struct {
    const char *name;
    Role role;
    Matrix value, gradient;
    double (*start)(Draw); // if it does not start as its role says
    Lookups *lookups;      // a TABLE has these in place of a gradient

    const struct Optimizer *optimizer;
    double rate_share, decay; // its part of the learning rate, and its weight decay
    Matrix state[MOST_STATES];
} Tensor;

static bool is_vector(const Tensor *t) { return t->role == GAIN || t->role == BIAS; }

// What one step asks of every tensor.
typedef struct {
    long step; // from 1
    double rate;
    real clip_scale; // the gradient is to be multiplied by this
    double beta2;
    long muon_rounds;
    Precision precision;
} Update;

// Every thread calls `update` for every tensor, so it shares out its work with `omp for` or `omp single`. It also
// clears the gradient. Each name in `state` gets a matrix of the tensor's size, which checkpoints keep.
typedef struct Optimizer {
    const char *name;
    void (*update)(const Tensor *, const Update *);
    const char *state[MOST_STATES];
    bool one_for_a_row; // then the state has one column
} Optimizer;
