// Where matrices get their memory: an arena, which is freed as a whole, or a thread's scratch.
#pragma once
#include "../base/system.h"
#include "matrix.h"

enum { CACHE_LINE = 64, LINE_REALS = CACHE_LINE / sizeof(real) };

typedef struct {
    char *start;
    long size, used; // a size of 0 marks memory from malloc
} ArenaChunk;

// {0} is an empty arena. A `counting` arena finds out how much memory something would need: it adds up the bytes that
// are asked for, but gives every row of every matrix the same memory, `shared_row`, which a fork may write to.
typedef struct {
    bool counting;
    double bytes;
    ArenaChunk *chunks;
    long chunk_count;
    real *shared_row;
} Arena;

// Pages that are never touched cost nothing, except under `ulimit -v`.
static long chunk_bytes(void) { return isinf(address_space_limit()) ? 32 << 20 : 1 << 20; }

static void *add_chunk(Arena *arena, void *start, long size) {
    PUSH(arena->chunks, arena->chunk_count, (ArenaChunk){start, size});
    return start;
}

// Returns zeros, which take no physical memory until they are touched. Small arrays share a chunk, and so huge pages.
static void *new_array(Arena *arena, long count, long item_size) {
#ifdef SANITIZED // the address sanitizer only knows the bounds of memory from malloc
    return add_chunk(arena, allocate(count, item_size), 0);
#endif
    long size = round_up(count * item_size, CACHE_LINE) + CACHE_LINE, room = MAX(size, chunk_bytes());
    for (long i = 0;; i++) {
        if (i == arena->chunk_count) add_chunk(arena, allocate_pages(room), room);
        ArenaChunk *chunk = &arena->chunks[i];
        if (chunk->used + size > chunk->size) continue;
        chunk->used += size;
        return chunk->start + chunk->used - size;
    }
}

static void free_arena(Arena *arena) {
    for (long i = 0; i < arena->chunk_count; i++) {
        ArenaChunk chunk = arena->chunks[i];
        if (chunk.size) free_pages(chunk.start, chunk.size);
        else free(chunk.start);
    }
    free_pages(arena->shared_row, chunk_bytes());
    free(arena->chunks);
    *arena = (Arena){0};
}

// `FREEING Arena arena = {0};` is freed at the end of its block.
#define FREEING __attribute__((cleanup(free_arena)))

static Matrix new_matrix(Arena *arena, long height, long width) {
    arena->bytes += (double)height * width * sizeof(real);
    if (!arena->counting) return (Matrix){new_array(arena, height * width, sizeof(real)), height, width, width, 1};
    if (!arena->shared_row) arena->shared_row = allocate_pages(chunk_bytes());
    return (Matrix){arena->shared_row, height, width, 0, 1};
}

static int *new_integers(Arena *arena, long count) { return (int *)new_matrix(arena, 1, count).data; }

// A row step of an odd number of cache lines, so that the elements of a column spread over all the sets of the cache.
static long padded(long width) { return (divide_up(width, LINE_REALS) | 1) * LINE_REALS; }

// A matrix with padded rows.
static Matrix new_buffer(Arena *arena, long height, long width) {
    return columns(new_matrix(arena, height, padded(width)), 0, width);
}

enum {
    SCRATCH_A, // these four belong to the kernels, and to tiled attention
    SCRATCH_B,
    SCRATCH_ROUNDING,
    SCRATCH_KERNELS_SHARED,
    SCRATCH_ONE, // these two are for any other code
    SCRATCH_TWO,
    SCRATCH_SHARED, // for what a thread shares with the threads that it then starts
    SCRATCH_SLOTS
};
static Arena scratch_arena;
static _Thread_local Matrix scratches[SCRATCH_SLOTS];

// A matrix of the calling thread's own, which is not cleared. It is valid until that thread asks for the slot again.
static Matrix scratch(int slot, long height, long width) {
    Matrix *memory = &scratches[slot];
    if (height * padded(width) > memory->columns) {
#pragma omp critical
        *memory = new_matrix(&scratch_arena, 1, MAX(height * padded(width), 2 * memory->columns));
    }
    return (Matrix){memory->data, height, width, padded(width), 1};
}
