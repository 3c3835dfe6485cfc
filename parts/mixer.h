// What a mixer is: the step of a block in which tokens hear earlier ones. Each kind declares its tensors, buffers and
// generation state in a Mixer, and model.h makes, saves and checks them. gru.h is the shortest example.
#pragma once
#include "../lib/base/profile.h"
#include "../lib/kernels/matmul.h"
#include "../lib/kernels/tensor.h"

enum { MIXER_PIECES = 8 }; // the lists below are shorter, and end with zeros

// Generation checks up to this many tokens in one trip, and may then take all but the first of them back.
enum { SHORT_TRIP = TILE_ROWS };

// One layer's trip. Token t of sequence s is row s * length + t.
typedef struct {
    Shape shape;
    long sequences, length;
    long position; // with a cache, the tokens that came before this trip
    Precision precision;
    bool tiled;
    Matrix in, out;     // forward gives `out`, and may overwrite `in`
    Matrix d_in, d_out; // backward gives `d_in`, and may overwrite `d_out`
    const Weight *weights;
    const Matrix *buffers, *d_buffers; // in the order declared; a buffer may have more rows than the trip
    Matrix cache;                      // no data, except in generation
    Matrix sinusoids;
} Mixing;

typedef struct {
    const char *name;
    long size;
} Projection;

typedef struct {
    const char *name;
    Role role;
    long rows, columns;
} OwnTensor;

typedef struct {
    Projection inputs[MIXER_PIECES]; // what the block computes from the normed stream, side by side in `in`
    const char *bias_name;           // of their one bias
    long outputs;                    // the columns of `out`, which the block projects back onto the stream
    OwnTensor tensors[MIXER_PIECES];
    long buffers[MIXER_PIECES]; // the columns of each; it has a row for each token, and lasts until backward
    long cached;                // numbers that generation keeps for a token
    bool recurrent;             // if so they are a state, and only the latest few tokens' are kept: see state_after()
    double products;            // multiply-adds of forward for one token, besides the projections
    bool tiled;                 // whether attention may use its fast twin
    void (*forward)(const Mixing *), (*backward)(const Mixing *);
} Mixer;

static long mixer_inputs(const Mixer *mixer) {
    long total = 0;
    for (const Projection *p = mixer->inputs; p->name; p++) total += p->size;
    return total;
}

static Matrix new_cache(Arena *arena, const Mixer *mixer, long context) {
    return new_buffer(arena, mixer->recurrent ? SHORT_TRIP + 1 : context, mixer->cached);
}

// A recurrent mixer's state after token t of this trip; t = -1 is the state before it. A short trip must leave the
// state after each of its tokens, and a longer one only after its last.
static real *state_after(const Mixing *m, long t) {
    real *state = row(m->cache, (m->position + t + 1) % m->cache.rows);
    if (m->position + t < 0) memset(state, 0, m->cache.columns * sizeof(real));
    return state;
}
