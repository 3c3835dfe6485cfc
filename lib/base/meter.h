// The progress of long work, on standard error.
#pragma once
#include "system.h"

static char *describe_seconds(double seconds) {
    long s = lround(fmin(seconds, 1e9));
    if (s >= 3600) return format("%ldh%02ldm", s / 3600, s / 60 % 60);
    return s >= 60 ? format("%ldm%02lds", s / 60, s % 60) : format("%lds", s);
}

static bool is_live(void) { return terminal_width(stderr) && !same(getenv("TERM"), "dumb"); }

// A terminal gets one line that changes; a file gets a new one.
static void show_status(const char *text) {
    if (is_muted) return;
    line_is_open = is_live();
    if (line_is_open) fprintf(stderr, "\r\033[K%.*s", (int)terminal_width(stderr) - 1, text);
    else fprintf(stderr, "%s\n", text);
}

typedef struct {
    const char *work;
    double start, next;
} Meter;

static Meter start_meter(const char *work) { return (Meter){work, working_seconds(), now() + 2}; }

// Silent for work that ends within two seconds. `done` goes from 0 to 1.
static void show_meter(Meter *meter, double done) {
    if (now() < meter->next || done <= 0) return;
    TEMPORARY_STRINGS;
    const char *left = describe_seconds((working_seconds() - meter->start) * (1 - done) / done);
    show_status(format("%s: %.0f%%, %s left", meter->work, 100 * done, left));
    meter->next = now() + (is_live() ? 0.2 : 10);
}
