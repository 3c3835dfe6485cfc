// sample --against TEXT: how much of what the model wrote is in that text.
#pragma once
#include "../text/overlap.h"

typedef struct {
    Bytes text;
    uint64_t *samples, *runs; // the hashes of the whole samples, and of each run of words that was written
    long sample_count, run_count;
} Copying;

// A whole sample includes its prompt. The runs of words are only those that the model wrote.
static void note_sample(Copying *c, Bytes prompt, Bytes written) {
    SCOPED Bytes whole = {0};
    append(&whole, prompt.data, prompt.size);
    append(&whole, written.data, written.size);
    PUSH(c->samples, c->sample_count, whole_hash(whole));
    for (Runs r = {written, true}; next_run(&r);) PUSH(c->runs, c->run_count, r.hash);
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

    EACH_DOCUMENT (d, &c->text) {
        if (d.size) mark_found(&found, whole_hash(d));
        for (Runs r = {d, true}; next_run(&r);) mark_found(&found, r.hash);
        for (char *line = d.data, *end; line < d.data + d.size; line = end + 1) {
            end = memchr(line, '\n', d.data + d.size - line);
            if (!end) end = d.data + d.size;
            if (end > line) mark_found(&found, whole_hash((Bytes){line, end - line}));
        }
    }

    long copied = count_found(&found, c->runs, c->run_count);
    say(stderr, "copied: %ld of %ld samples are a line or document of %s",
        count_found(&found, c->samples, c->sample_count), c->sample_count, name);
    if (c->run_count)
        say(stderr, "copied: %.1f%% of the runs of %d words are in it (%ld of %ld)",
            100.0 * (double)copied / (double)c->run_count, RUN_WORDS, copied, c->run_count);
}
