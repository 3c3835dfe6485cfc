// TIMED("name", flops) at the top of a function adds its time to what `bench --profile` prints.
#pragma once
#include "system.h"

typedef struct {
    const char *name;
    double seconds, flops;
} Timer;

static bool profiling;
static Timer timers[64], *running;

// Time goes to the innermost timer alone. A timer adds up its stretches by subtracting the clock at each start and
// adding it at each stop. Returns the timer that this one interrupts.
static Timer *start_timer(const char *name, double flops) {
    if (!profiling || inside_threads()) return NULL;
    Timer *outer = running;
    if (outer) outer->seconds += now();

    running = timers;
    while (running->name && !same(running->name, name)) running++;
    running->name = name;
    running->flops += flops;
    running->seconds -= now();
    return outer;
}

static void stop_timer(Timer **outer) {
    if (!running || inside_threads()) return;
    running->seconds += now();
    if (*outer) (*outer)->seconds -= now();
    running = *outer;
}

#define TIMED(name, flops) __attribute__((cleanup(stop_timer), unused)) Timer *timer = start_timer(name, flops)
