// TIMED("name", flops) at the top of a function adds its time to what `bench --profile` prints.
#pragma once
#include "system.h"

typedef struct {
    const char *name;
    double seconds, flops;
} Timer;

static struct {
    bool on;
    Timer timers[64];
} profile;

static Timer *start_timer(const char *name, double flops) {
    if (!profile.on) return NULL;
    Timer *timer = profile.timers;
    while (timer->name && !same(timer->name, name)) timer++;
    timer->name = name;
    timer->flops += flops;
    timer->seconds -= now();
    return timer;
}

static void stop_timer(Timer **timer) {
    if (*timer) (*timer)->seconds += now();
}

#define TIMED(name, flops)                                                                                             \
    __attribute__((cleanup(stop_timer), unused)) Timer *timer = start_timer(name, (double)(flops))
