// Tells what one text shares with another, in linear time and whatever their white space. A text is taken as its runs
// of 64 bytes that are not white space, and a short document also as a whole. A fingerprint holds their hashes: all, or
// those up to a limit, which is a sample that has the same runs wherever they occur.
#pragma once
#include "../base/containers.h"
#include "../base/utf8.h"
#include "../formats/documents.h"

enum { RUN_BYTES = 64, RUN_WORDS = 8, SHORT_DOCUMENT = 8192 };

// Start with {text}, and call next_run.
typedef struct {
    Bytes text;
    bool by_words;  // a run is then RUN_WORDS words
    long at, units; // how many bytes have been read, and how many bytes or words they held
    uint64_t hash;  // of the run that ends there
    uint64_t whole; // of all that has been read
} Runs;

static inline bool is_blank(unsigned char byte) { return byte <= ' '; }

// Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
static bool stands_alone(const char *text) {
    uint32_t code = 0;
    return read_utf8(text, 4, &code) > 1 && (is_within(code, 0xE00, 0xEFF) || is_within(code, 0x2E80, 0x9FFF));
}

static long word_end(Bytes text, long start) {
    long end = start + 1;
    for (; end < text.size && !is_blank(text.data[end]); end++)
        if (!is_continuation_byte(text.data[end]) && (stands_alone(text.data + start) || stands_alone(text.data + end)))
            break;
    return end;
}

// Each unit shifts the hash on, so that after a run's length the oldest has left it (a gear hash).
static inline bool next_run(Runs *r) {
    long length = r->by_words ? RUN_WORDS : RUN_BYTES;
    while (r->at < r->text.size) {
        long start = r->at++;
        if (is_blank(r->text.data[start])) continue;
        if (r->by_words) r->at = word_end(r->text, start);
        uint64_t unit = r->by_words ? checksum(0, r->text.data + start, r->at - start)
                                    : scramble((unsigned char)r->text.data[start]);
        r->hash = (r->hash << 64 / length) + unit;
        r->whole = 0x9e3779b97f4a7c15 * r->whole + unit;
        if (++r->units >= length) return true;
    }
    return false;
}

// A longer text gets a smaller hash, so that it is as likely to be sampled as some run of it is.
static uint64_t whole_hash(Bytes text) {
    Runs r = {text};
    while (next_run(&r)) continue;
    return scramble(r.whole) / (r.units + END_OF_TEXT_SIZE);
}

// ---- Fingerprints ---------------------------------------------------------------------------------------------------

// A run that several short documents share is their form, such as a record's template, and is a copy of none of them.
// So a hash maps to SHARED_TEXT, to OWN_TEXT, or else to the number of the one short document that has it.
enum { SHARED_TEXT, OWN_TEXT };

typedef struct {
    Lookup hashes;
    uint64_t limit; // 0 in a fingerprint of nothing
} Fingerprint;

static uint64_t limit_for(double share) { return share < 1 ? (uint64_t)(share * 0x1p64) : UINT64_MAX; }

static inline bool knows(const Fingerprint *f, uint64_t hash) {
    return hash <= f->limit && lookup_get(&f->hashes, hash) > SHARED_TEXT;
}

static bool is_short(Bytes document) { return document.size <= SHORT_DOCUMENT || is_chat(document); }

// A conversation cannot be cut, so it counts only as a whole.
static Runs runs_to_match(Bytes document) { return (Runs){is_chat(document) ? (Bytes){0} : document}; }

static void add_document(Fingerprint *f, Bytes document, long number) {
    if (is_short(document)) {
        uint64_t whole = whole_hash(document);
        if (knows(f, whole)) return;
        if (whole <= f->limit) lookup_set(&f->hashes, whole, OWN_TEXT);
    } else number = OWN_TEXT;

    for (Runs r = runs_to_match(document); next_run(&r);) {
        if (r.hash > f->limit) continue;
        long known = lookup_get(&f->hashes, r.hash);
        if (known != OWN_TEXT)
            lookup_set(&f->hashes, r.hash, known < 0 || known == number || number == OWN_TEXT ? number : SHARED_TEXT);
    }
}

static void add_documents(Fingerprint *f, const Bytes *text) {
    long number = OWN_TEXT;
    EACH_DOCUMENT (d, text) add_document(f, d, ++number);
}

typedef struct {
    long sampled, known;
} Overlap;

// Of a text's runs.
static Overlap overlap_of(const Fingerprint *f, Bytes text) {
    Overlap overlap = {0};
    for (Runs r = {text}; next_run(&r);) {
        overlap.sampled += r.hash <= f->limit;
        overlap.known += knows(f, r.hash);
    }
    return overlap;
}

// A short document is one more sample, and is known throughout if it is known as a whole.
static double known_share(const Fingerprint *f, const Bytes *text) {
    double sampled = 0, known = 0;
    EACH_DOCUMENT (d, text) {
        Overlap overlap = overlap_of(f, d);
        uint64_t whole = is_short(d) ? whole_hash(d) : UINT64_MAX;
        overlap.sampled += whole <= f->limit;
        sampled += overlap.sampled;
        known += knows(f, whole) ? overlap.sampled : overlap.known;
    }
    return known / fmax(1, sampled);
}

// As files keep it: the limit, and then the hashes, each in 16 hex digits.
static char *saved_fingerprint(const Fingerprint *f) {
    TEMPORARY_STRINGS;
    Bytes saved = {0};
    append_format(&saved, "%s", hexadecimal(f->limit));
    for (long i = 0; i < f->hashes.capacity; i++)
        if (knows(f, f->hashes.slots[i].key)) append_format(&saved, "%s", hexadecimal(f->hashes.slots[i].key));
    return saved.data;
}

static Fingerprint read_fingerprint(const char *saved, int digits) {
    TEMPORARY_STRINGS;
    Fingerprint f = {0};
    for (long at = 0; saved && (int)strnlen(saved + at, digits) == digits; at += digits) {
        uint64_t number = strtoull(format("%.*s", digits, saved + at), NULL, 16);
        if (at) lookup_set(&f.hashes, number, OWN_TEXT);
        else f.limit = number;
    }
    return f;
}

// What a model has seen, which may be NULL, made ready for `size` more bytes. It will keep about 16,000 of their runs.
static Fingerprint fingerprint_for(const char *seen, long size) {
    Fingerprint f = read_fingerprint(seen, 16);
    uint64_t limit = limit_for(fmin(1.0 / 8, 16384.0 / size));
    if (!f.limit || limit < f.limit) f.limit = limit;
    return f;
}
