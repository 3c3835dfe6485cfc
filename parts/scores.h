// How a function of attention's scores reaches the kernels. A kernel passes a patch of scores to the Mixing's
// `rescore`, which passes it on to map_scores() with the function and its slope. Those are inlined in its loops.
#pragma once
#include "mixer.h"

// Where a score lies. The numbers are ints, because a loop that turns longs into reals does not vectorise.
typedef struct {
    const Mixing *mixing; // which has the layer and the shape
    int head;             // from 0
    int query, key;       // positions in the sequence; key <= query
} Site;

// Some scores of one head, with a row for each key and a column for each query.
typedef struct Scores {
    Site first; // of x[0][0]
    Matrix x;
    Matrix d; // a factor of each score's gradient; no data in forward
} Scores;

// A patch may have keys that come after their query. The kernel masks those later; here they count as the query's own.
INLINE Site site_of(Site first, int s, int t) {
    first.query += t;
    first.key = MIN(first.key + s, first.query);
    return first;
}

// x = f(x), and in backward d *= f'(x). Calls may follow each other, by the chain rule.
INLINE void map_scores(Scores scores, real f(real, Site), real slope(real, Site)) {
    for (int s = 0; s < scores.x.rows; s++) {
        real *x = row(scores.x, s);
        if (scores.d.data)
            VECTORISED (t, scores.x.columns) { // in one loop, f and its slope can share their work
                Site site = site_of(scores.first, s, t);
                real before = x[t];
                x[t] = f(before, site);
                row(scores.d, s)[t] *= slope(before, site);
            }
        else
            VECTORISED (t, scores.x.columns) x[t] = f(x[t], site_of(scores.first, s, t));
    }
}
