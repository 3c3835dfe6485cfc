// Random numbers with no state: each is a function of a key, and a key is built from (seed, purpose, step, index).
// So they come out the same on any number of threads, and after a resume.
#pragma once
#include "base.h"

static uint64_t key_for(uint64_t seed, const char *purpose) {
    return checksum(scramble(seed), purpose, strlen(purpose));
}
static uint64_t subkey(uint64_t key, long index) { return scramble(key + (index + 1) * 0x9e3779b97f4a7c15); }
static double random_uniform(uint64_t key) { return (key >> 11) * 0x1p-53; } // in [0, 1)

// Mean 0 and variance 1, bell-shaped: the sum of four uniforms. It needs no libm, so it is the same on every system.
static double random_bell(uint64_t key) {
    long total = (key & 0xffff) + (key >> 16 & 0xffff) + (key >> 32 & 0xffff) + (key >> 48);
    return (total - 2L * 0xffff) * (1.7320508075688772 / 0x10000);
}

// In [0, 1), from 32-bit arithmetic alone, so that a loop over `index` vectorises.
static inline float random_fraction(uint64_t key, uint32_t index) {
    uint32_t x = (uint32_t)key + index * 0x9e3779b9;
    x = (x ^ x >> 16) * 0x85ebca6b + (uint32_t)(key >> 32);
    x = (x ^ x >> 13) * 0xc2b2ae35;
    return (int32_t)(x >> 8) * 0x1p-24f;
}
