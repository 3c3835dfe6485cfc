// A model part way through a text: what is in its KV cache, and the logits of what comes next.
#pragma once
#include "language_model.h"

enum { LONG_TRIP = 256 }; // tokens: enough for a fast matmul. More go through the cache in several trips.

typedef struct {
    const Model *model;
    int switches[MOST_SWITCHES]; // where they vary, a draft's may differ from its model's
    Arena arena;
    Pass pass;
    long context;
    long base, end; // tokens base .. end of the text are in the cache
    long earliest;  // a recurrent mixer or a convolution can take back only the tokens from here on
} Generator;

// For a text of up to `most_tokens`, of which up to `prompt` come at once.
static long longest_trip(Shape s, long prompt, long most_tokens) {
    return MIN(LONG_TRIP, MAX(SHORT_TRIP, most_tokens > s.context ? s.context : prompt));
}

static double generator_bytes(Shape s, long prompt, long most_tokens) {
    return bytes_needed(s, 1, longest_trip(s, prompt, most_tokens), MIN(s.context, most_tokens));
}

static Generator new_generator(const Model *m, long prompt, long most_tokens) {
    long context = MIN(m->shape.context, most_tokens), trip = longest_trip(m->shape, prompt, most_tokens);
    require_memory(generator_bytes(m->shape, prompt, most_tokens), "this sample", "ask for fewer --tokens");

    Generator g = {.model = m, .context = context};
    for (long i = 0; i < switch_count; i++) g.switches[i] = *switches[i].value;
    g.pass = new_pass(&g.arena, m, 1, trip, false);
    add_cache(&g.arena, m, &g.pass, context);
    return g;
}

// The logits after each of the last `wanted` of `count` tokens. Only what is not in the cache goes through the model.
// When the cache is full, its latest half is read again.
static Matrix next_logits(Generator *g, int *text, long count, long wanted) {
    if (count - g->base > g->context || count <= g->base) g->base = g->end = MAX(0, count - divide_up(g->context, 2));
    long start = MAX(g->base, MIN(g->end, count - wanted));
    if (start < g->earliest) start = g->base;

    Pass p = g->pass;
    bool forgets = !g->model->mixer.keeps_all || g->model->shape.conv;
    for (long i = 0; i < switch_count; i++) *switches[i].value = g->switches[i];
    for (; start < count; start += p.length) {
        p.length = (count - start - 1) % g->pass.length + 1; // so that the last trip is a whole one
        p.position = start - g->base;
        p.tokens = text + start;
        forward(g->model, &p);
        if (!p.position) g->earliest = 0;
        if (forgets && p.length > SHORT_TRIP) g->earliest = start + p.length;
    }

    g->end = count;
    if (forgets) g->earliest = MAX(g->earliest, count - SHORT_TRIP);
    return logits_of(g->model, &p, p.length - wanted, wanted);
}
