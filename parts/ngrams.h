// --ngrams N: for each n from 2 to N, a hash of the last n tokens picks a row of a table, which is added to the token's
// embedding. The tables cost memory and no matmul, and a step touches only the rows that it looked up.
//
// --match N adds one more table, as compressors have. It finds where the last tokens, up to N of them, came before in
// the sequence, and has a row for each token that followed there and each length of the match. Attention can learn to
// copy like this, but it takes long to.
#pragma once
#include "../lib/base/containers.h"
#include "../lib/base/profile.h"
#include "../lib/base/random.h"
#include "tensor.h"
#include "../lib/kernels/vector.h"

enum { MOST_TABLES = 8, MATCH_REACH = 4096 }; // the second is in tokens, and keeps the search linear in the context

typedef struct {
    long count, match; // with a match, the last table is for that
    Matrix tables[MOST_TABLES];
    Lookups *lookups; // one for each table, and all with the same `gradients`
} Ngrams;

// A trip's tokens. With a position, those before them may be read too.
typedef struct {
    const int *tokens;
    long length, position, first_sequence; // as in Pass
    real dropout;
    uint64_t key;
} Phrases;

// For a step of up to `tokens`.
static void make_room_for_lookups(Arena *arena, const Ngrams *ngrams, long tokens) {
    if (!ngrams->count || ngrams->lookups->gradients.rows >= tokens) return;
    Matrix gradients = new_matrix(arena, tokens, ngrams->tables->columns);
    for (long i = 0; i < ngrams->count; i++) ngrams->lookups[i] = (Lookups){gradients, new_matrix(arena, 1, tokens)};
}

static bool is_for_match(const Ngrams *ngrams, long table) { return ngrams->match && table == ngrams->count - 1; }

// Of the longest matches, the latest counts. `before` tokens precede `last`. -1 if there is no match.
static long match_row(const int *last, long before, long most) {
    long longest = 0, follower = 0;
    for (long back = 1; back <= MIN(before, MATCH_REACH) && longest < most; back++) {
        if (last[-back] != *last) continue;
        long length = 1;
        while (length < most && back + length <= before && last[-length] == last[-back - length]) length++;
        if (length > longest) follower = last[1 - back];
        longest = MAX(longest, length);
    }
    return longest ? follower * most + longest - 1 : -1;
}

// A match cannot learn a text by heart, so it is never dropped.
static real lookup_scale(const Ngrams *ngrams, real dropout, long table) {
    return is_for_match(ngrams, table) ? 1 : 1 / (1 - dropout);
}

// The row of a table for token t; -1 if it is dropped. Saved models depend on this hash.
static long ngram_row(const Ngrams *ngrams, const Phrases *p, long table, long t) {
    if (is_for_match(ngrams, table)) return match_row(p->tokens + t, p->position + t % p->length, ngrams->match);
    if (random_uniform(subkey(subkey(p->key, -1 - table), p->first_sequence * p->length + t)) < p->dropout) return -1;
    uint64_t hash = 0;
    for (long back = 0; back < table + 2 && back <= p->position + t % p->length; back++)
        hash = subkey(hash, p->tokens[t - back]);
    return (long)((hash >> 32) * (uint64_t)ngrams->tables[table].rows >> 32);
}

// Where there is room, it notes the rows for update_rows().
static void add_ngrams(const Ngrams *ngrams, Phrases p, Matrix xs) {
    TIMED("ngrams", 0);
    enum { AT_ONCE = 16 }; // their rows are all asked for before the first is used
#pragma omp parallel for
    for (long first = 0; first < xs.rows; first += AT_ONCE)
        for (long n = 0; n < ngrams->count; n++) {
            Matrix table = ngrams->tables[n], noted = ngrams->lookups[n].rows;
            long found[AT_ONCE], count = MIN(AT_ONCE, xs.rows - first), token = p.first_sequence * p.length + first;
            for (long i = 0; i < count; i++) found[i] = ngram_row(ngrams, &p, n, first + i);
            for (long i = 0; i < MIN(count, noted.columns - token); i++) noted.data[token + i] = (real)(found[i] + 1);
            for (long i = 0; i < count; i++) fetch_row(table, found[i]);
            real scale = lookup_scale(ngrams, p.dropout, n);
            for (long i = 0; i < count; i++)
                if (found[i] >= 0) add_scaled(row(xs, first + i), scale, row(table, found[i]), xs.columns);
        }
}

// A row's gradient is that of its tokens times lookup_scale(). That is left out, since update_rows() would undo it.
static void add_ngrams_backward(const Ngrams *ngrams, Phrases p, Matrix d_xs) {
    TIMED("ngrams", 0);
    copy(rows(ngrams->lookups->gradients, p.first_sequence * p.length, d_xs.rows), d_xs);
}

// For each row that was looked up, with g the sum of its gradients:  s = 0.95 s + mean(g^2),  row -= rate g / sqrt(s).
// So a row's first step has the size `rate`, and a common row's steps are shorter. There is no momentum and no decay.
static void update_rows(const Tensor *t, const Update *u) {
    enum { PARTS = 8 }; // of the table, each for one thread
    const Lookups *lookups = t->lookups;
    long width = t->value.columns;
#pragma omp for nowait
    for (long piece = 0; piece < PARTS; piece++) {
        Matrix sums = scratch(SCRATCH_ONE, lookups->gradients.rows, width + 1); // each with its row's number
        SCOPED Lookup places = {0};
        for (long token = 0; token < sums.rows; token++) {
            long number = (long)lookups->rows.data[token] - 1;
            if (number < 0 || number % PARTS != piece) continue;
            long place = lookup_get(&places, number);
            if (place < 0) {
                place = places.count;
                lookup_set(&places, number, place);
                clear(rows(sums, place, 1));
                row(sums, place)[width] = (real)number;
                fetch_row(t->value, number);
                fetch_row(t->state[0], number);
            }
            add_scaled(row(sums, place), 1, row(lookups->gradients, token), width);
        }

        for (long place = 0; place < places.count; place++) {
            real *g = row(sums, place), *w = row(t->value, (long)g[width]), *s = row(t->state[0], (long)g[width]);
            *s = 0.95f * *s + dot(g, g, width) / width;
            add_scaled(w, (real)(-u->rate * t->rate_share) / square_root(*s + 1e-30f), g, width);
        }
    }
}

static const Optimizer ROW_OPTIMIZER = {"ngram rows", update_rows, {"square"}, .one_for_a_row = true};
