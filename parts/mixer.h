// What a mixer is: the step of a block in which tokens hear earlier ones. Each kind declares its tensors, buffers and
// generation state in a Mixer, and model.h makes, saves and checks them. gru.h is the shortest example.
#pragma once
#include "../lib/base/profile.h"
#include "../lib/kernels/matmul.h"
#include "shape.h"
#include "tensor.h"

enum { MIXER_PIECES = 10 }; // the lists below are shorter, and end with zeros

// Generation checks up to this many tokens in one trip, and may then take all but the first of them back.
enum { SHORT_TRIP = TILE_ROWS, STATES_KEPT = SHORT_TRIP + 4 };

// One layer's trip. Token t of sequence s is row s * length + t.
typedef struct Mixing {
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
    void (*rope)(const struct Mixing *, Matrix heads, real direction); // model.h's; NULL unless POS=rotary
} Mixing;

typedef struct {
    const char *name;
    long rows, columns; // an input needs only its rows, which are its size
    Role role;
    double (*start)(Draw); // if it does not start as its role says
} Piece;

typedef struct {
    Piece inputs[MIXER_PIECES]; // what the block computes from the normed stream, side by side in `in`
    const char *bias_name;      // of their one bias
    long outputs;               // the columns of `out`, which the block projects back onto the stream
    Piece tensors[MIXER_PIECES];
    long buffers[MIXER_PIECES]; // the columns of each; it has a row for each token, and lasts until backward
    long cached;                // numbers that generation keeps for a token. They are a state: see state_after()
    bool keeps_all;             // or else they are needed for all of the context
    double products;            // multiply-adds of forward for one token, besides the projections
    bool tiled;                 // whether attention may use its fast twin
    void (*forward)(const Mixing *), (*backward)(const Mixing *);
} Mixer;

static long mixer_inputs(const Mixer *mixer) {
    long total = 0;
    for (const Piece *p = mixer->inputs; p->name; p++) total += p->rows;
    return total;
}

// The state after token t of this trip; t = -1 is that before it, if there was an earlier trip. A short trip must leave
// the state after each of its tokens, and a longer one only after its last.
static real *state_after(const Mixing *m, long t) { return row(m->cache, (m->position + t + 1) % m->cache.rows); }
