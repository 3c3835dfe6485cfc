// A mixer is the step of a block that moves information between tokens; by default it is attention. Each kind declares
// its tensors, buffers and generation state in a Mixer, and model.h makes, saves and checks them. gru.h is the
// shortest.
#pragma once
#include "../lib/base/profile.h"
#include "../lib/kernels/matmul.h"
#include "shape.h"
#include "tensor.h"

enum { MOST_PER_MIXER = 10 }; // the size of each list below; zeros follow its last item

// Speculative decoding checks up to SHORT_PASS tokens in one forward pass, and may then take all but the first of them
// back. So a recurrent mixer keeps its last few states.
enum { SHORT_PASS = 6, STATES_KEPT = SHORT_PASS + 4 };

struct Scores; // see scores.h

// What a mixer sees of one layer in one pass. Token t of sequence s is row s * length + t.
typedef struct {
    Shape shape; // the mixer's own
    long sequences, length;
    long position; // in generation, how many tokens came before this pass
    Precision precision;
    long layer;
    Matrix in, out;     // forward gives `out`, and may overwrite `in`
    Matrix d_in, d_out; // backward gives `d_in`, and may overwrite `d_out`
    const Weight *weights;
    const Matrix *buffers, *d_buffers; // in the order declared; a buffer may have more rows than the pass has tokens
    Matrix cache;                      // no data, except in generation
    Matrix sinusoids;                  // of this pass's positions; see fill_sinusoids() in model.h
    void (*rescore)(struct Scores);    // the function of attention's scores
} Mixing;

typedef struct {
    const char *name;
    long rows, columns; // a projection gives only its rows; its columns are the model's width
    Role role;
    double (*start)(Draw); // gives its starting values; NULL for those of its role
} Declaration;

typedef struct {
    Declaration projections[MOST_PER_MIXER]; // linear maps of the normed stream; their outputs lie side by side in `in`
    const char *bias_name;                   // of the one bias that they share
    long outputs;                            // the columns of `out`, which the block projects back onto the stream
    Declaration tensors[MOST_PER_MIXER];     // any other weights
    long buffers[MOST_PER_MIXER]; // the columns of each; it has a row for each token, and lasts until backward
    long cached;                  // the numbers that generation keeps for one token
    bool caches_every_token;      // as attention does; otherwise they are a state: see state_after()
    void (*forward)(const Mixing *), (*backward)(const Mixing *);
    Shape shape; // that it was made for, which may differ from the model's and from other layers'
} Mixer;

// The columns of `in`.
static long projected_size(const Mixer *mixer) {
    long total = 0;
    for (const Declaration *p = mixer->projections; p->name; p++) total += p->rows;
    return total;
}

// The state after token t of this pass; t = -1 gives the state that the pass before left. A short pass must store the
// state after each of its tokens, and a longer one only after its last.
static real *state_after(const Mixing *m, long t) { return row(m->cache, (m->position + t + 1) % m->cache.rows); }
