// Where matrices get their memory: an arena, which is freed as a whole, or a thread's scratch.
#pragma once
#include "../base/system.h"
#include "matrix.h"

enum { CACHE_LINE = 64, LINE_REALS = CACHE_LINE / sizeof(real), CHUNK_BYTES = 32 << 20 };

// {0} is an empty one. One that is `counting` sizes a shape before it is built: it adds up the bytes, but all rows of
// all its matrices are the same memory.
typedef struct {
    bool counting;
    double bytes;
    struct Chunk {
        char *start;
        long size, used;
    } * chunks;
    long chunk_count;
    real *shared_row;
} Arena;

static struct Chunk *add_chunk(Arena *arena, void *start, long size) {
    PUSH(arena->chunks, arena->chunk_count, (struct Chunk){start, size});
    return &arena->chunks[arena->chunk_count - 1];
}

// Zeros, which take no room until they are touched. Small pieces share huge pages.
static void *new_array(Arena *arena, long count, long item_size) {
#ifdef SANITIZED // the address sanitizer sees the edges of what malloc gave
    return add_chunk(arena, allocate(count, item_size), 0)->start;
#endif
    long size = round_up(count * item_size, CACHE_LINE) + CACHE_LINE;
    struct Chunk *chunk = NULL;
    for (long i = 0; i < arena->chunk_count && !chunk; i++)
        if (arena->chunks[i].used + size <= arena->chunks[i].size) chunk = &arena->chunks[i];
    if (!chunk) chunk = add_chunk(arena, allocate_pages(MAX(size, CHUNK_BYTES)), MAX(size, CHUNK_BYTES));

    chunk->used += size;
    return chunk->start + chunk->used - size;
}

static void free_arena(Arena *arena) {
    for (long i = 0; i < arena->chunk_count; i++)
        if (arena->chunks[i].size) free_pages(arena->chunks[i].start, arena->chunks[i].size);
        else free(arena->chunks[i].start);
    free_pages(arena->shared_row, CHUNK_BYTES);
    free(arena->chunks);
    *arena = (Arena){0};
}
#define FREEING __attribute__((cleanup(free_arena)))

static Matrix new_matrix(Arena *arena, long height, long width) {
    arena->bytes += (double)height * (double)width * sizeof(real);
    if (!arena->counting) return (Matrix){new_array(arena, height * width, sizeof(real)), height, width, width, 1};
    if (!arena->shared_row) arena->shared_row = allocate_pages(CHUNK_BYTES);
    return (Matrix){arena->shared_row, height, width, 0, 1};
}

static int *new_integers(Arena *arena, long count) { return (int *)new_matrix(arena, 1, count).data; }

// Rows an odd number of cache lines apart, so that walking down a column does not crowd a few cache sets.
static long padded(long width) { return (divide_up(width, LINE_REALS) | 1) * LINE_REALS; }

static Matrix new_buffer(Arena *arena, long height, long width) {
    return columns(new_matrix(arena, height, padded(width)), 0, width);
}

// Memory of the calling thread, holding anything, until its next call with the same slot. The first two are the
// matmul's, and the others its callers'; the last is for what a thread shares with those that it then starts.
enum { SCRATCH_A, SCRATCH_B, SCRATCH_ONE, SCRATCH_TWO, SCRATCH_SHARED, SCRATCH_SLOTS };
static Arena scratch_arena;
static _Thread_local Matrix scratches[SCRATCH_SLOTS];

static Matrix scratch(int slot, long height, long width) {
    Matrix *memory = &scratches[slot];
    if (height * padded(width) > memory->columns) {
#pragma omp critical
        *memory = new_matrix(&scratch_arena, 1, MAX(height * padded(width), 2 * memory->columns));
    }
    return (Matrix){memory->data, height, width, padded(width), 1};
}
