// RECORD(name, measure, value) adds a number to what --stats writes and draws. It may be called from any thread, in
// forward, backward or the update. Calls with the same name and measure in one step give their mean. Without --stats,
// and in steps that no evaluation follows, its arguments are not even computed.
#pragma once
#include "../lib/kernels/matrix.h"

typedef struct {
    const char *name, *measure;
    double total, count;
    long step;
} Statistic;

static bool recording;
static Statistic *recorded; // in this step
static long recorded_count;

static void add_to_record(const char *name, const char *measure, double value) {
#pragma omp critical(record)
    {
        long i = 0;
        while (i < recorded_count && !(same(recorded[i].name, name) && same(recorded[i].measure, measure))) i++;
        if (i == recorded_count) PUSH(recorded, recorded_count, (Statistic){lasting_copy(name), lasting_copy(measure)});
        recorded[i].total += value;
        recorded[i].count++;
    }
}
#define RECORD(name, measure, value) (recording ? add_to_record(name, measure, value) : (void)0)

// The root mean square of the elements.
static double rms(Matrix m) {
    double squares = 0;
    for (long i = 0; i < m.rows; i++)
        for (long j = 0; j < m.columns; j++) squares += (double)*at(m, i, j) * *at(m, i, j);
    return sqrt(squares / (m.rows * m.columns));
}
