// A fingerprint tells whether a passage is part of a text, without the text. It holds the hashes of a sample of the
// text's runs of 24 bytes. A run is in the sample if its hash is small, so the same runs are sampled wherever they
// occur.
#pragma once
#include "../base/containers.h"
#include "../formats/documents.h"

enum { SHINGLE = 24, SHINGLES_KEPT = 16384 }; // bytes in a run; and about how many runs a large text's sample has
enum { SPARSENESS = 16 };                     // at most one run in this many is sampled
enum {
    SHORT_DOCUMENT = 64
}; // a document of fewer bytes is hashed whole, and is SPARSENESS times as likely to be sampled

typedef struct {
    Lookup hashes;
    uint32_t limit; // hashes up to this are sampled; 0 in a fingerprint of nothing
} Fingerprint;

typedef struct {
    double sampled, known;
} Overlap;

static void match_hash(Fingerprint *f, uint32_t hash, bool adds, Overlap *overlap) {
    overlap->sampled++;
    if (lookup_get(&f->hashes, hash) >= 0) overlap->known++;
    else if (adds) lookup_set(&f->hashes, hash, 0);
}

// Counts the sampled runs of a text, and those of them that the fingerprint has. With `adds`, it then has them all.
static Overlap match_fingerprint(Fingerprint *f, const char *text, long size, bool adds) {
    Overlap overlap = {0};
    for (long start = 0, end; start < size; start = end + END_OF_TEXT_SIZE) {
        end = document_end(text, size, start);
        if (end - start < SHORT_DOCUMENT) {
            uint32_t hash = (uint32_t)checksum(0, text + start, end - start) / SPARSENESS;
            if (hash <= f->limit) match_hash(f, hash, adds, &overlap);
            continue;
        }

        for (long at = start; at + SHINGLE <= end; at++) {
            uint64_t words[3];
            memcpy(words, text + at, SHINGLE);
            uint32_t hash =
                (uint32_t)scramble(words[0] + 0x9e3779b97f4a7c15 * words[1] + 0xbf58476d1ce4e5b9 * words[2]);
            if (hash <= f->limit) match_hash(f, hash, adds, &overlap);
        }
    }
    return overlap;
}

// Whether a passage is surely not part of the fingerprint's text. One with no sampled run might be.
static bool is_new_to(Fingerprint *f, const char *text, long size) {
    if (!f->limit) return true;
    Overlap overlap = match_fingerprint(f, text, size, false);
    return overlap.known < overlap.sampled / 2;
}

// As files keep it: the limit, and then the hashes, each in 8 hex digits.
static Fingerprint read_fingerprint(const char *saved) {
    Fingerprint f = {0};
    for (long at = 0; saved && strnlen(saved + at, 8) == 8; at += 8) {
        char digits[9] = {0};
        uint32_t number = (uint32_t)strtoul(memcpy(digits, saved + at, 8), NULL, 16);
        if (at == 0) f.limit = number;
        else lookup_set(&f.hashes, number, 0);
    }
    return f;
}

// The fingerprint of a text together with the text of an `earlier` one, which may be NULL.
static char *saved_fingerprint(const Bytes *text, const char *earlier) {
    SCOPED Fingerprint f = read_fingerprint(earlier);
    uint32_t limit = (uint32_t)(UINT32_MAX * fmin(1.0 / SPARSENESS, (double)SHINGLES_KEPT / (double)text->size));
    f.limit = f.limit ? MIN(f.limit, limit) : limit;
    match_fingerprint(&f, text->data, text->size, true);

    Bytes saved = {0};
    append_format(&saved, "%08x", f.limit);
    for (const struct LookupSlot *s = f.hashes.slots; s && s < f.hashes.slots + f.hashes.capacity; s++)
        if (s->index_plus_one && s->key <= f.limit) append_format(&saved, "%08x", (unsigned)s->key);
    return saved.data;
}
