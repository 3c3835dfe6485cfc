// sample --against TEXT: how much of what the model wrote is in that text.
#pragma once
#include "../text/reader.h"

enum { RUN_WORDS = 8 };

typedef struct {
    Bytes text;
    uint64_t *samples, *runs; // the hashes of the whole samples, and of each run of words that was written
    long sample_count, run_count;
} Copying;

static uint64_t trimmed_hash(const char *text, long size) {
    while (size && isspace((unsigned char)text[size - 1])) size--;
    for (; size && isspace((unsigned char)*text); size--) text++;
    return checksum(0, text, size);
}

// A walk over the runs of RUN_WORDS words in a text. Words are what white space separates.
typedef struct {
    const char *text;
    long size, at, count;
    uint64_t words[RUN_WORDS], hash; // of the latest words, and of their run
} WordRuns;

static bool next_run(WordRuns *r) {
    do {
        while (r->at < r->size && isspace((unsigned char)r->text[r->at])) r->at++;
        if (r->at == r->size) return false;
        long start = r->at;
        while (r->at < r->size && !isspace((unsigned char)r->text[r->at])) r->at++;
        memmove(r->words, r->words + 1, (RUN_WORDS - 1) * sizeof *r->words);
        r->words[RUN_WORDS - 1] = checksum(0, r->text + start, r->at - start);
    } while (++r->count < RUN_WORDS);
    r->hash = checksum(0, r->words, sizeof r->words);
    return true;
}

// A whole sample includes its prompt. The runs of words are only those that the model wrote.
static void note_sample(Copying *c, Bytes prompt, Bytes written) {
    SCOPED Bytes whole = {0};
    append(&whole, prompt.data, prompt.size);
    append(&whole, written.data, written.size);
    PUSH(c->samples, c->sample_count, trimmed_hash(whole.data, whole.size));
    for (WordRuns r = {written.data, written.size}; next_run(&r);) PUSH(c->runs, c->run_count, r.hash);
}

static void mark_found(Lookup *found, uint64_t hash) {
    if (lookup_get(found, hash) == 0) lookup_set(found, hash, 1);
}

static long count_found(const Lookup *found, const uint64_t *hashes, long count) {
    long total = 0;
    for (long i = 0; i < count; i++) total += lookup_get(found, hashes[i]);
    return total;
}

// The samples are few and the text may be large, so it is the samples that go into a table.
static void report_copying(const Copying *c, const char *name) {
    SCOPED Lookup found = {0};
    for (long i = 0; i < c->sample_count; i++) lookup_set(&found, c->samples[i], 0);
    for (long i = 0; i < c->run_count; i++) lookup_set(&found, c->runs[i], 0);

    const char *text = c->text.data;
    for (long start = 0, end; start < c->text.size; start = end + END_OF_TEXT_SIZE) {
        end = document_end(text, c->text.size, start);
        mark_found(&found, trimmed_hash(text + start, end - start));
        for (WordRuns r = {text + start, end - start}; next_run(&r);) mark_found(&found, r.hash);
        for (long line = start, size; line < end; line += size + 1) {
            const char *line_end = memchr(text + line, '\n', end - line);
            size = line_end ? line_end - (text + line) : end - line;
            if (size) mark_found(&found, trimmed_hash(text + line, size));
        }
    }

    long copied = count_found(&found, c->runs, c->run_count);
    say(stderr, "copied: %ld of %ld samples are a line or document of %s",
        count_found(&found, c->samples, c->sample_count), c->sample_count, name);
    if (c->run_count)
        say(stderr, "copied: %.1f%% of the runs of %d words are in it (%ld of %ld)",
            100.0 * (double)copied / (double)c->run_count, RUN_WORDS, copied, c->run_count);
}
