// A hash table and a priority queue.
#pragma once
#include "base.h"

// A hash table from 64-bit keys to indices; {0} is an empty one. It uses linear probing, and is at most half full.
typedef struct {
    struct LookupSlot {
        uint64_t key;
        long index_plus_one; // 0 in a free slot
    } * slots;
    long count, capacity;
} Lookup;

// The slot that holds `key`, or else the free one where it would go. The capacity is a power of two.
static struct LookupSlot *lookup_slot(const Lookup *lookup, uint64_t key) {
    for (uint64_t place = scramble(key);; place++) {
        struct LookupSlot *slot = &lookup->slots[place & (lookup->capacity - 1)];
        if (!slot->index_plus_one || slot->key == key) return slot;
    }
}

// Returns -1 if the key is absent.
static long lookup_get(const Lookup *lookup, uint64_t key) {
    return lookup->slots ? lookup_slot(lookup, key)->index_plus_one - 1 : -1;
}

static void lookup_set(Lookup *lookup, uint64_t key, long index) {
    if (2 * lookup->count >= lookup->capacity) {
        SCOPED Lookup old = *lookup;
        lookup->capacity = MAX(2 * old.capacity, 64);
        lookup->slots = allocate(lookup->capacity, sizeof *old.slots);
        for (long i = 0; i < old.capacity; i++)
            if (old.slots[i].index_plus_one) *lookup_slot(lookup, old.slots[i].key) = old.slots[i];
    }

    struct LookupSlot *slot = lookup_slot(lookup, key);
    if (!slot->index_plus_one) lookup->count++;
    *slot = (struct LookupSlot){key, index + 1};
}

// Numbers keys in the order in which they are first seen.
static long number_of(Lookup *seen, uint64_t key) {
    long number = lookup_get(seen, key);
    if (number >= 0) return number;
    lookup_set(seen, key, seen->count);
    return seen->count - 1;
}

// Uses the table as an index of `strings`. Returns the place of `text` among them, or -1; `*key` is then the key under
// which to add it. A string's key is its checksum or, if another string has that, the next number that is free.
static long lookup_string(const Lookup *lookup, const Bytes *strings, const char *text, long size, uint64_t *key) {
    for (*key = checksum(0, text, size);; ++*key) {
        long index = lookup_get(lookup, *key);
        if (index < 0 || (strings[index].size == size && memcmp(strings[index].data, text, size) == 0)) return index;
    }
}

static long pair_key(long left, long right) { return left << 32 | right; } // of two ids

// A binary heap that gives the least rank first, and of equal ranks the least value; {0} is the empty one.
typedef struct {
    long rank, value;
} Ranked;
typedef struct {
    Ranked *items;
    long count, capacity;
} Heap;

static bool ranks_before(Ranked a, Ranked b) { return a.rank != b.rank ? a.rank < b.rank : a.value < b.value; }

static void heap_push(Heap *heap, Ranked item) {
    if (heap->count == heap->capacity) heap->items = grow_array(heap->items, heap->capacity++, sizeof item);
    Ranked *items = heap->items;
    long at = heap->count++; // the item rises from the end to its place
    for (; at && ranks_before(item, items[(at - 1) / 2]); at = (at - 1) / 2) items[at] = items[(at - 1) / 2];
    items[at] = item;
}

static Ranked heap_pop(Heap *heap) {
    Ranked *items = heap->items;
    Ranked first = items[0], last = items[--heap->count];
    long at = 0; // the last item sinks from the root to its place
    for (long child = 1; child < heap->count; child = 2 * at + 1) {
        if (child + 1 < heap->count && ranks_before(items[child + 1], items[child])) child++;
        if (!ranks_before(items[child], last)) break;
        items[at] = items[child];
        at = child;
    }
    items[at] = last;
    return first;
}
