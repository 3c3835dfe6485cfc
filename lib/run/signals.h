// Ctrl-C and its kin: finish the step, save, and stop.
#pragma once
#include "../base/system.h"

static volatile sig_atomic_t stop_signal;

// The first signal asks for a save. A second Ctrl-C ends at once, unless it is the first one's echo: `timeout` sends
// its signal both to the process and to its group.
static void on_signal(int number) {
    static double first;
    if (!stop_signal) {
        first = now();
        stop_signal = number;
    } else if (number == SIGINT && now() - first > 0.002) _exit(128 + SIGINT);
}

static void catch_signals(void) {
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    signal(SIGUSR1, on_signal); // mpirun passes this one on, and gives the ranks all the time they need
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) signal(SIGHUP, on_signal); // unless under nohup
    signal(SIGPIPE, SIG_IGN);
}
