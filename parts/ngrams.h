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
#include "pointer.h"
#include "shape.h"
#include "tensor.h"
#include "../lib/kernels/rows.h"

enum { MOST_TABLES = 8 };
// How many tokens back a match is looked for. The limit keeps the time linear in the context.
enum { MATCH_REACH = 4096 };

typedef struct {
    long count; // of tables
    long match; // --match. If it is not 0, the last table is for matches.
    Matrix tables[MOST_TABLES];
    Lookups *lookups; // one for each table. Each adds its row to the same embedding, so they share their `gradients`.
} Ngrams;

// The tokens of a pass. In generation, the `position` tokens before them may be read too.
typedef struct {
    const int *tokens;
    long length, position, first_sequence; // as in Pass
    real dropout;
    uint64_t key;
    Pointer *pointers; // each gets the token that followed its match
} NgramInput;

// A table for each n from 2 to s.ngrams, and one for matches. They are all zeros.
static Ngrams new_ngrams(Arena *arena, Shape s) {
    long count = s.ngrams - 1;
    Ngrams ngrams = {count, s.match, .lookups = new_array(arena, MOST_TABLES, sizeof(Lookups))};
    for (long i = 0; i < count; i++) ngrams.tables[i] = new_matrix(arena, s.ngram_rows, s.width);
    if (s.match) ngrams.tables[ngrams.count++] = new_matrix(arena, s.vocab * s.match, s.width);
    return ngrams;
}

// For a step of up to `tokens`.
static void make_room_for_lookups(Arena *arena, const Ngrams *ngrams, long tokens) {
    if (!ngrams->count || ngrams->lookups->gradients.rows >= tokens) return;
    Matrix gradients = new_matrix(arena, tokens, ngrams->tables->columns);
    for (long i = 0; i < ngrams->count; i++) ngrams->lookups[i] = (Lookups){gradients, new_integers(arena, tokens)};
}

static bool is_for_match(const Ngrams *ngrams, long table) { return ngrams->match && table == ngrams->count - 1; }

static Tensor table_as_tensor(const Ngrams *ngrams, long table) {
    const char *name = is_for_match(ngrams, table) ? "embedding.matches" : format("embedding.%ld-grams", table + 2);
    return (Tensor){name, TABLE, ngrams->tables[table], .lookups = &ngrams->lookups[table]};
}

enum { STRETCH = 16 }; // tokens that are compared at once

// Whether a run that ends in this stretch may equal the one that ends at `last`, over more than `longest` tokens.
static bool may_be_longer(const int *stretch, const int *last, long longest) {
    int count = 0;
    for (int i = 0; i < STRETCH; i++) count += (stretch[i] == *last) & (stretch[i - longest] == last[-longest]);
    return count;
}

// Looks for the longest earlier run of tokens, up to `most`, that equals the run which ends at `last`; of equally long
// ones, the latest. Returns the row for that length and the token that followed it, or -1 if there is no such run.
// The sequence has `before` tokens before `last`.
static long match_row(const int *last, long before, long most) {
    long longest = 0, follower = 0, reach = MIN(before, MATCH_REACH);
    for (long back = 1; back <= reach && longest < most; back++) {
        if ((back & (STRETCH - 1)) == 1)
            while (back + STRETCH + longest <= reach && !may_be_longer(last - back + 1 - STRETCH, last, longest))
                back += STRETCH;
        if (last[-back] != *last) continue;
        long length = 1;
        while (length < most && back + length <= before && last[-length] == last[-back - length]) length++;
        if (length > longest) {
            longest = length;
            follower = last[1 - back];
        }
    }
    return longest ? follower * most + longest - 1 : -1;
}

// Dropout scales up the rows that it keeps. The table of matches cannot memorise a text, so it gets no dropout.
static real lookup_scale(const Ngrams *ngrams, real dropout, long table) {
    return is_for_match(ngrams, table) ? 1 : 1 / (1 - dropout);
}

// The row of a table for token t; -1 if it is dropped. Table i is for n-grams of i + 2. Saved models depend on the
// hash.
static long ngram_row(const Ngrams *ngrams, const NgramInput *p, long table, long t) {
    long before = p->position + t % p->length; // tokens of its sequence
    if (is_for_match(ngrams, table)) return match_row(p->tokens + t, before, ngrams->match);
    if (random_uniform(subkey(subkey(p->key, -1 - table), p->first_sequence * p->length + t)) < p->dropout) return -1;

    uint64_t hash = 0;
    for (long back = 0; back < table + 2 && back <= before; back++) hash = subkey(hash, p->tokens[t - back]);
    return (hash >> 32) * ngrams->tables[table].rows >> 32; // scales the hash to the table's size
}

// x += each table's row for the token. In training it also notes which rows those were, for update_rows().
static void add_ngrams(const Ngrams *ngrams, NgramInput p, Matrix xs) {
    TIMED("ngrams", 0);
    enum { AT_ONCE = 16 }; // tokens whose rows are all prefetched before the first is used
    IN_PARALLEL (group, divide_up(xs.rows, AT_ONCE))
        for (long n = 0; n < ngrams->count; n++) {
            Matrix table = ngrams->tables[n];
            long found[AT_ONCE], first = group * AT_ONCE, count = MIN(AT_ONCE, xs.rows - first);
            for (long i = 0; i < count; i++) {
                found[i] = ngram_row(ngrams, &p, n, first + i);
                fetch_row(table, found[i]);
            }

            const Lookups *lookups = &ngrams->lookups[n];
            real scale = lookup_scale(ngrams, p.dropout, n);
            for (long i = 0; i < count; i++) {
                long token = p.first_sequence * p.length + first + i; // its number in the step
                if (is_for_match(ngrams, n)) p.pointers[first + i].id = MAX(0, found[i]) / ngrams->match;
                if (token < lookups->gradients.rows) lookups->rows[token] = found[i];
                if (found[i] >= 0) add_scaled(row(xs, first + i), scale, row(table, found[i]), xs.columns);
            }
        }
}

// A row's gradient is the sum of its tokens' d_x times lookup_scale(). The scale is left out, because update_rows()
// divides by the gradient's size anyway.
static void add_ngrams_backward(const Ngrams *ngrams, NgramInput p, Matrix d_xs) {
    TIMED("ngrams", 0);
    copy_rows(rows(ngrams->lookups->gradients, p.first_sequence * p.length, d_xs.rows), d_xs);
}

// For each row that was looked up, with g the sum of its gradients:  s = 0.95 s + mean(g^2),  row -= rate g / sqrt(s).
// So a row's first step has the size `rate`, and a common row's steps are shorter. There is no momentum and no decay.
// A thread takes the rows whose numbers are its `piece` mod `pieces`.
static void update_rows(const Tensor *t, const Update *u) {
    Matrix gradients = t->lookups->gradients, sums = scratch(SCRATCH_ONE, gradients.rows, gradients.columns);
    SCOPED int *numbers = allocate(gradients.rows, sizeof(int)); // in the table, of each row of the sums
    int pieces = thread_count(), width = gradients.columns;
#pragma omp for nowait
    for (int piece = 0; piece < pieces; piece++) {
        SCOPED Lookup places = {0};
        for (long token = 0; token < gradients.rows; token++) {
            int number = t->lookups->rows[token];
            if (number < 0 || number % pieces != piece) continue;
            long known = places.count, place = number_of(&places, number);
            if (place == known) clear(rows(sums, place, 1));
            numbers[place] = number;
            add_scaled(row(sums, place), 1, row(gradients, token), width);
        }

        for (long i = 0; i < places.count; i++) {
            long soon = numbers[MIN(i + 8, places.count - 1)];
            fetch_row(t->value, soon);
            fetch_row(t->state[0], soon);
            real *g = row(sums, i), *s = row(t->state[0], numbers[i]);
            *s = 0.95f * *s + dot(g, g, width) / width;
            add_scaled(row(t->value, numbers[i]), (real)(-u->rate * t->rate_share) / square_root(*s + 1e-30f), g,
                       width);
        }
    }
}

static const Optimizer ROW_OPTIMIZER = {"ngram rows", update_rows, {"square"}, .state_per_row = true};

// A table has an optimizer of its own, and learns at `rate_share` times the run's rate.
static void offer_to_tables(Tensor *t, double rate_share) {
    if (t->role != TABLE) return;
    t->optimizer = &ROW_OPTIMIZER;
    t->rate_share = rate_share;
}
