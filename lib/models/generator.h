// A model part way through a text: what is in its KV cache, and the logits of what comes next.
#pragma once
#include "language_model.h"

enum { LONG_PASS = 256 }; // tokens: enough for a fast matmul. More go through the cache in several passes.

typedef struct {
    const Model *model;
    Arena arena;
    Pass pass;
    long context;
    long base, end; // tokens base .. end of the text are in the cache
    long earliest; // a recurrent mixer or a convolution keeps only its last states, so cannot go back before this token
} Generator;

// The most tokens in one forward pass, for a text of up to `most_tokens`, of which up to `prompt` come at once.
static long longest_pass(Shape s, long prompt, long most_tokens) {
    return MIN(LONG_PASS, MAX(SHORT_PASS, most_tokens > s.context ? s.context : prompt));
}

static double generator_bytes(Shape s, long prompt, long most_tokens) {
    return bytes_needed(s, 1, longest_pass(s, prompt, most_tokens), MIN(s.context, most_tokens));
}

static Generator new_generator(const Model *m, long prompt, long most_tokens) {
    long context = MIN(m->shape.context, most_tokens), length = longest_pass(m->shape, prompt, most_tokens);
    require_memory(generator_bytes(m->shape, prompt, most_tokens), "this sample", "ask for fewer --tokens");

    Generator g = {.model = m, .context = context};
    g.pass = new_pass(&g.arena, m, 1, length, false);
    add_cache(&g.arena, m, &g.pass, context);
    return g;
}

static bool keeps_only_last_states(const Model *m) {
    for (long l = 0; l < m->shape.layers; l++)
        if (!m->layers[l].mixer.caches_every_token) return true;
    return m->shape.conv;
}

// The logits after each of the last `wanted` of `count` tokens. Only what is not in the cache goes through the model.
// When the cache is full, its latest half is read again.
static Matrix next_logits(Generator *g, int *text, long count, long wanted) {
    bool cache_serves = count > g->base && count - g->base <= g->context;
    if (!cache_serves) g->base = g->end = MAX(0, count - divide_up(g->context, 2));
    long start = MAX(g->base, MIN(g->end, count - wanted));
    if (start < g->earliest) start = g->base;

    Pass p = g->pass;
    bool forgets = keeps_only_last_states(g->model);
    for (; start < count; start += p.length) {
        p.length = (count - start - 1) % g->pass.length + 1; // so that the last pass is a whole one
        p.position = start - g->base;
        p.tokens = text + start;
        forward(g->model, &p);
        if (!p.position) g->earliest = 0;
        if (forgets && p.length > SHORT_PASS) g->earliest = start + p.length;
    }

    g->end = count;
    if (forgets) g->earliest = MAX(g->earliest, count - SHORT_PASS);
    return logits_of(g->model, &p, p.length - wanted, wanted);
}
