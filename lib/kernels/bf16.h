// bf16 is the top half of a float. Two fit in one lane, and some CPUs multiply both pairs in one instruction.
#pragma once
#include "vector.h"

typedef uint32_t Word __attribute__((may_alias));
typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES)));

// sums += a.low * b.low + a.high * b.high, in fp32
#if defined(__AVX512BF16__) && VECTOR_BYTES == 64
enum { NATIVE_BF16 = true };
INLINE Vector add_pair_products(Vector sums, Words a, Words b) {
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
#else
enum { NATIVE_BF16 = false };
INLINE Vector add_pair_products(Vector sums, Words a, Words b) {
    return sums + (Vector)(a & 0xffff0000) * (Vector)(b & 0xffff0000) + (Vector)(a << 16) * (Vector)(b << 16);
}
#endif

// Two floats, each rounded to the nearest bf16 (ties to even), in one word.
INLINE uint32_t bf16_pair(uint32_t low, uint32_t high) {
    return (low + 0x7fff + (low >> 16 & 1)) >> 16 | ((high + 0x7fff + (high >> 16 & 1)) & 0xffff0000);
}

// Rows 2i and 2i + 1 of m as row i of a matrix of pairs, laid out in the same direction as m.
static Matrix pair_rows(Matrix m, int slot) {
    long whole = m.rows / 2, height = divide_up(m.rows, 2);
    bool by_rows = m.column_step == 1;
    Matrix pairs = by_rows ? scratch(slot, height, m.columns) : transposed(scratch(slot, m.columns, height));
    for (long i = 0; by_rows && i < whole; i++) {
        Word *to = (Word *)row(pairs, i), *low = (Word *)row(m, 2 * i), *high = (Word *)row(m, 2 * i + 1);
#pragma omp simd
        for (long j = 0; j < m.columns; j++) to[j] = bf16_pair(low[j], high[j]);
    }
    for (long j = 0; !by_rows && j < m.columns; j++) {
        Word *to = (Word *)at(pairs, 0, j), *from = (Word *)at(m, 0, j);
#pragma omp simd
        for (long i = 0; i < whole; i++) to[i] = bf16_pair(from[2 * i], from[2 * i + 1]);
    }
    for (long j = 0; whole < height && j < m.columns; j++)
        *(Word *)at(pairs, whole, j) = bf16_pair(*(Word *)at(m, m.rows - 1, j), 0);
    return pairs;
}
