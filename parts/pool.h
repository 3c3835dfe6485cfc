// Buffers for activations, with a row for each token. In backward the layers run one after another and keep nothing,
// so they can share the buffers for their gradients: each takes what it needs from a pool, and then gives all back.
#pragma once
#include "../lib/kernels/arena.h"

typedef struct {
    Arena *arena;
    long tokens;
    Matrix *buffers; // those that are taken come first
    long count, taken;
} Pool;

// A free buffer of this width, or else a new one. Layers that first ask for the same widths get the same buffers.
static Matrix take_buffer(Pool *pool, long width) {
    long found = pool->taken;
    while (found < pool->count && pool->buffers[found].columns != width) found++;
    if (found == pool->count) PUSH(pool->buffers, pool->count, new_buffer(pool->arena, pool->tokens, width));
    SWAP(pool->buffers[pool->taken], pool->buffers[found]);
    return pool->buffers[pool->taken++];
}

static void give_all_back(Pool *pool) { pool->taken = 0; }
