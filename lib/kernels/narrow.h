// Narrow numbers, two or four to a 32-bit word, and the instructions that multiply all of a word's at once and add
// them to a sum. Where the CPU lacks one, plain C gives the same sums.
#pragma once
#include "vector.h"

typedef uint32_t Word __attribute__((may_alias));
typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef int32_t Integers __attribute__((vector_size(VECTOR_BYTES)));

// x86 wants a's bytes unsigned, so they carry an offset. INT8_ROWS is a tile's: AVX2 has no registers for more.
#if VECTOR_BYTES == 64 && defined(__AVX512VNNI__)
#define VNNI ""
#elif VECTOR_BYTES == 32 && defined(__AVXVNNI__)
#define VNNI "%{vex%} "
#endif
#ifdef VNNI
enum { FAST_INT16 = true, FAST_INT8 = true, A_OFFSET = 128, INT8_ROWS = TILE_ROWS };
#elif (VECTOR_BYTES == 32 && defined(__AVX2__)) || (VECTOR_BYTES == 64 && defined(__AVX512BW__))
#define PAIR_SUMS // a multiply adds its products only in pairs. With 512 bits, the next add takes what int16 gains.
enum { FAST_INT16 = VECTOR_BYTES == 32, FAST_INT8 = true, A_OFFSET = 128, INT8_ROWS = 4 };
#elif VECTOR_BYTES == 16 && defined(__ARM_FEATURE_DOTPROD)
#define SDOT
enum { FAST_INT16 = false, FAST_INT8 = true, A_OFFSET = 0, INT8_ROWS = TILE_ROWS };
#else
enum { FAST_INT16 = false, FAST_INT8 = false, A_OFFSET = 128, INT8_ROWS = TILE_ROWS };
#endif

// Written in C, gcc would reorder a long run of these and move the sums from register to register.
#define ACCUMULATE(instruction) __asm__ volatile(instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))

INLINE Vector add_fp32(Vector sum, Vector a, Vector b) {
#if defined(__FMA__) && (VECTOR_BYTES < 64 || defined(__AVX512F__)) && !defined(DOUBLE)
    ACCUMULATE("vfmadd231ps");
    return sum;
#else
    return sum + a * b;
#endif
}

// bf16 is the top half of a float.
#if VECTOR_BYTES == 64 && defined(__AVX512BF16__)
enum { NATIVE_BF16 = true };
INLINE Vector add_bf16(Vector sum, Words a, Words b) {
    ACCUMULATE("vdpbf16ps");
    return sum;
}
#else
enum { NATIVE_BF16 = false };
INLINE Vector add_bf16(Vector sum, Words a, Words b) {
    return sum + (Vector)(a & 0xffff0000) * (Vector)(b & 0xffff0000) + (Vector)(a << 16) * (Vector)(b << 16);
}
#endif

// Integer sums are typed as floats too: with two types for one register, gcc spills it.
INLINE Vector add_int16(Vector sum, Words a, Words b) {
#ifdef VNNI
    ACCUMULATE(VNNI "vpdpwssd");
#elif defined(PAIR_SUMS)
    Words products;
    __asm__ volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
#else
    Words high = (Words)((Integers)a >> 16) * (Words)((Integers)b >> 16);
    Words low = (Words)((Integers)(a << 16) >> 16) * (Words)((Integers)(b << 16) >> 16);
    sum = (Vector)((Words)sum + high + low);
#endif
    return sum;
}

INLINE Vector add_int8(Vector sum, Words a, Words b) {
#ifdef VNNI
    ACCUMULATE(VNNI "vpdpbusd");
#elif defined(PAIR_SUMS)
    Words pairs, ones = 0x10001 - (Words){0};
    __asm__ volatile("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
                     : "+v"(sum), "=&v"(pairs)
                     : "v"(a), "v"(b), "v"(ones));
#elif defined(SDOT)
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#else
    for (int bit = 0; bit < 32; bit += 8)
        sum = (Vector)((Words)sum + (a >> bit & 255) * (Words)((Integers)(b << (24 - bit)) >> 24));
#endif
    return sum;
}

INLINE Words as_integers(Vector sum) {
#if defined(__AVX2__) && (VECTOR_BYTES < 64 || defined(__AVX512F__))
    __asm__ volatile("" : "+v"(sum)); // or gcc moves the change of type into the loop before
#endif
    return (Words)sum;
}

// For the head and Muon, which 8 bits would harm.
static const Precision AT_LEAST_16_BITS = FAST_INT16 ? INT16 : FP32;
static Precision finer(Precision precision) { return precision == INT8 ? AT_LEAST_16_BITS : precision; }
static Precision fastest_precision(void) { return FAST_INT8 ? INT8 : AT_LEAST_16_BITS; }
