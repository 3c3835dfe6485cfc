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

// The gradient of a TABLE is zero but for a few rows, so it is kept by token: what each adds, and to which row.
typedef struct {
    Matrix gradients; // [a step's tokens, width]
    int *rows;        // [a step's tokens]  -1 where no row was looked up
} Lookups;

// What a function that gives a weight its starting value may go by.
typedef struct {
    double place;   // how far along its row the weight is, from 0 to 1
    double uniform; // a random number from 0 to 1
} Draw;

enum { MOST_STATES = 4 };

typedef struct {
    const char *name;
    Role role;
    Matrix value, gradient;
    double (*start)(Draw); // gives its starting values; NULL for those of its role
    Lookups *lookups;      // a TABLE has these in place of a gradient

    const struct Optimizer *optimizer;
    double rate_share, decay;  // a factor on the learning rate, and its weight decay
    Matrix state[MOST_STATES]; // what its optimizer remembers
} Tensor;

// Files find a tensor by its name, and an optimizer would move a tensor that is listed twice by two steps.
static void require_new_tensor(const Tensor *listed, long count, Tensor t) {
    if (!t.value.row_step) return; // it is in a counting arena, where all share one row
    for (long i = 0; i < count; i++) {
        if (same(listed[i].name, t.name)) fail("model.h declares two tensors named %s; give each its own name", t.name);
        if (listed[i].value.data == t.value.data)
            fail("model.h declares the same weights as %s and %s; declare them once", listed[i].name, t.name);
    }
}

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
// clears the gradient. Each name in `state` gets a matrix of the tensor's size, which starts at zero, and which
// checkpoints keep. The weights that `update` leaves are the model: they are evaluated, sampled from and saved.
typedef struct Optimizer {
    const char *name;
    void (*update)(const Tensor *, const Update *);
    const char *state[MOST_STATES];
    bool state_per_row; // if so, the state has one number for each row of the tensor, not for each weight
    void (*prepare)(
        const Tensor *); // if set, a step starts with it: it moves the weights to where the gradient is wanted
} Optimizer;
