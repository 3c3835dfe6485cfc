// Choosing tokens: one at a time, or several at a time when a draft model proposes them.
#pragma once
#include "generator.h"

// Keeps the likeliest tokens until there are k or they hold a share p, and zeroes the rest. What is left sums to 1.
static void keep_likeliest(real *probabilities, long n, long k, double p) {
    SCOPED Heap rest = {0};
    for (long id = 0; id < n; id++)
        if (probabilities[id] > 0) heap_push(&rest, (Ranked){-(long)(probabilities[id] * 0x1p62), id});
    double kept = 0;
    for (long i = 0; i < k && kept < p && rest.count; i++) kept += probabilities[heap_pop(&rest).value];

    for (long i = 0; i < rest.count; i++) probabilities[rest.items[i].value] = 0;
    set_scaled(probabilities, 1 / kept, probabilities, n);
}

static int likeliest(const real *x, long n) {
    int best = 0;
    for (int id = 1; id < n; id++)
        if (x[id] > x[best]) best = id;
    return best;
}

// --repeat-penalty lowers the logit of each token that is among the last 64 of the text, once however often it is
// there.
static void penalise_repeats(real *logits, const int *text, long count, real penalty) {
    for (long i = MAX(0, count - 64); i < count; i++) {
        bool comes_again = false;
        for (long j = i + 1; j < count; j++) comes_again |= text[j] == text[i];
        if (!comes_again) logits[text[i]] *= logits[text[i]] > 0 ? 1 / penalty : penalty;
    }
}

// Turns the logits after `count` tokens of `text` into the probabilities that the options ask for, in place.
static void to_probabilities(real *x, long n, const int *text, long count, const Options *o) {
    if (o->repeat_penalty) penalise_repeats(x, text, count, o->repeat_penalty);
    real peak = maximum(x, n), sharpness = 1 / fmax(o->temperature, 1e-20);
    if (!isfinite(peak)) fail("the model's logits are not finite");
    if (o->temperature == 0) {
        int best = likeliest(x, n);
        memset(x, 0, n * sizeof *x);
        x[best] = 1;
        return;
    }

    VECTORISED (i, n) x[i] = (x[i] - peak) * sharpness;
    softmax(x, n);
    if (o->top_k && o->top_k < n) keep_likeliest(x, n, o->top_k, 1);
    if (o->top_p < 1) keep_likeliest(x, n, n, o->top_p);
    if (!o->min_p) return;

    real least = maximum(x, n) * (real)pow(o->min_p, sharpness); // min-p is of the probabilities before the temperature
    VECTORISED (i, n) x[i] = x[i] < least ? 0 : x[i];
    set_scaled(x, 1 / sum(x, n), x, n);
}

// An id drawn in proportion to its weight.
static int draw(const real *weights, long n, uint64_t key) {
    double left = random_uniform(key) * sum(weights, n);
    int last = 0;
    for (int id = 0; id < n && left >= 0; id++) {
        if (weights[id] > 0) last = id;
        left -= weights[id];
    }
    return last;
}

// Speculative decoding. The draft drew `proposed` with probabilities q, where the model has p. Keep it with probability
// min(1, p / q), and otherwise draw from what p has over q: the result is distributed exactly as p. It overwrites q.
static int check_proposal(int proposed, const real *p, real *q, long n, uint64_t key) {
    if (random_uniform(key) * q[proposed] < p[proposed]) return proposed;
    VECTORISED (id, n) q[id] = MAX(0, p[id] - q[id]);
    return draw(sum(q, n) > 0 ? q : p, n, scramble(key));
}

// The model checks the proposals in one short pass, which reads the weights once and rounds as one token does.
enum { MOST_PROPOSALS = SHORT_PASS - 1 };
_Static_assert((int)SHORT_PASS <= (int)TILE_ROWS, "the matmul sums in another order when it has more rows than a tile");

typedef struct {
    Generator main, draft;      // draft.model is NULL if there is none
    long ids;                   // the tokenizer's; a model may have spare rows beyond them
    Matrix draft_probabilities; // [MOST_PROPOSALS, ids]
    long written, proposed, accepted;
    double prompt_seconds, writing_seconds;
    const char *ended;           // the end token that came, if one did
    bool heals;                  // see heal_prompt()
    Bytes shown;                 // the latest sample's text
    volatile sig_atomic_t *halt; // if there is one, it ends a sample
} Writer;

// For a new text that starts with `kept` tokens of the last. A cache that has lost the text's start is of no more use.
static void keep_start(Generator *g, long kept) {
    if (g->base) g->base = g->end = 0;
    g->end = MIN(g->end, kept);
}

static void forget_from(Writer *w, long kept) {
    keep_start(&w->main, kept);
    keep_start(&w->draft, kept);
}

// The draft adds up to `most` tokens to the text, and stops once it doubts that all of them would be kept.
static long propose(Writer *w, int *text, long count, long most, const Options *o, uint64_t key) {
    long proposals = 0;
    for (real confidence = 1; proposals < most && confidence > 0.2f; proposals++) {
        real *logits = next_logits(&w->draft, text, count + proposals, 1).data;
        real *q = memcpy(row(w->draft_probabilities, proposals), logits, w->ids * sizeof(real));
        to_probabilities(q, w->ids, text, count + proposals, o);
        text[count + proposals] = draw(q, w->ids, subkey(key, -1 - proposals));

        softmax(logits, w->ids);
        confidence *= maximum(logits, w->ids);
    }
    return proposals;
}

// Adds from one to `most` tokens to the `count` of the text, and returns how many.
static long write_tokens(Writer *w, int *text, long count, long most, const Options *o) {
    uint64_t key = subkey(key_for(o->seed, "sample"), count);
    bool can_propose = w->draft.model && w->main.end + 1 == count; // the prompt has been read
    long room = can_propose ? w->main.context - (count - w->main.base) : 0;
    long proposals = propose(w, text, count, MIN(MIN(room, most - 1), MOST_PROPOSALS), o, key), kept = 0;

    Matrix logits = next_logits(&w->main, text, count + proposals, proposals + 1);
    for (; kept <= proposals; kept++) {
        real *p = row(logits, kept);
        int *token = &text[count + kept], proposed = kept < proposals ? *token : -1;
        to_probabilities(p, w->ids, text, count + kept, o);
        uint64_t own_key = subkey(key, kept);
        if (proposed < 0) *token = draw(p, w->ids, own_key);
        else *token = check_proposal(proposed, p, row(w->draft_probabilities, kept), w->ids, own_key);
        if (*token != proposed) break;
    }

    w->main.end = count + kept;
    w->draft.end = MIN(w->draft.end, count + kept);
    w->proposed += proposals;
    w->accepted += kept;
    return kept + 1;
}
