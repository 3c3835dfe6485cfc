// A wrong build says so: one that would compute nonsense, one that cannot run here, and one that is slow.
#pragma once
#include "system.h"

#define VERSION "0.4.0"

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math and -Ofast reorder sums and assume that nothing is infinite, which makes the loss NaN. Use -O3."
#endif

static void on_illegal_instruction(int number) {
    static const char text[] = "train: this program was built for a newer CPU. Rebuild it here with `make`,\n"
                               "or for any CPU with `make ARCH=`\n";
    _exit(write(STDERR_FILENO, text, sizeof text - 1) < 0 ? 128 + number : 1);
}

// Before any other code of ours, which the compiler is free to fill with the newer instructions.
#ifdef __APPLE__
#define EARLIEST constructor // gcc refuses a priority there
#else
#define EARLIEST constructor(101)
#endif
__attribute__((EARLIEST)) static void catch_older_cpu(void) { signal(SIGILL, on_illegal_instruction); }

static void notice_slow_build(void) {
    if (!HAS_THREADS && usable_cores() > 1) notice("this build has no OpenMP, so it uses only one core");
#ifndef __OPTIMIZE__
    notice("this build is not optimised, so it is slow; `make` adds -O2 -march=native -fopenmp");
#elif defined(__x86_64__) && !defined(__AVX2__)
    if (__builtin_cpu_supports("avx2"))
        notice("this build is for no particular CPU, so it is slow; `make` adds -march=native");
#endif
}
