// sample --against TEXT: how much of what the model wrote is in that text.
#pragma once
#include "../text/overlap.h"

// The samples are few and the text may be large, so it is the samples that go into tables.
typedef struct {
    Lookup unfound; // for each hash that the text has not yet shown, how often it was written
    long count, found;
} Written;

typedef struct {
    Bytes text;
    Written samples, runs; // the whole samples, and their runs of words
} Copying;

static void add_written(Written *w, uint64_t hash) {
    lookup_set(&w->unfound, hash, 1 + MAX(0, lookup_get(&w->unfound, hash)));
    w->count++;
}

static void mark_found(Written *w, uint64_t hash) {
    long times = lookup_get(&w->unfound, hash);
    if (times <= 0) return;
    w->found += times;
    lookup_set(&w->unfound, hash, 0);
}

// A whole sample includes its prompt. The runs of words are only those that the model wrote.
static void note_sample(Copying *c, Bytes prompt, Bytes written) {
    SCOPED Bytes whole = copy_bytes(prompt);
    append_bytes(&whole, written);
    add_written(&c->samples, whole_hash(whole));
    for (Runs r = {written, true}; next_run(&r);) add_written(&c->runs, r.hash);
}

static void report_copying(const Copying *c, const char *name) {
    Written samples = c->samples, runs = c->runs;
    EACH_DOCUMENT (d, &c->text) {
        if (d.size) mark_found(&samples, whole_hash(d));
        for (Runs r = {d, true}; next_run(&r);) mark_found(&runs, r.hash);
        for (char *line = d.data, *end; line < d.data + d.size; line = end + 1) {
            end = memchr(line, '\n', d.data + d.size - line);
            if (!end) end = d.data + d.size;
            if (end > line) mark_found(&samples, whole_hash((Bytes){line, end - line}));
        }
    }

    say(stderr, "copied: %ld of %ld samples are a line or document of %s", samples.found, samples.count, name);
    if (runs.count)
        say(stderr, "copied: %.1f%% of the runs of %d words are in it (%ld of %ld)", 100.0 * runs.found / runs.count,
            RUN_WORDS, runs.found, runs.count);
}
