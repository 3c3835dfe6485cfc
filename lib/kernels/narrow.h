// Multiply-adds for narrow numbers: bf16, int16 and int8, which fit two or four to a 32-bit word. In each lane,
// add_FORMAT(sum, a, b) adds to `sum` the dot product of a's word and b's word. Where the CPU has no instruction for
// that, plain C gives the same sums.
#pragma once
#include "vector.h"

typedef uint32_t Word __attribute__((may_alias));
typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef int32_t Integers __attribute__((vector_size(VECTOR_BYTES)));

// FAST_INT16, FAST_INT8  whether the format is faster than fp32 on this CPU
// A_ZERO_POINT           is added to each byte of a, because x86 multiplies unsigned bytes by signed ones
// INT8_ROWS              the height of an int8 tile, which is lower where the multiply-add needs spare registers
// VNNI                   the prefix of x86's dot-product instructions, if it has them
#if VECTOR_BYTES == 64 && defined(__AVX512VNNI__)
#define VNNI ""
#elif VECTOR_BYTES == 32 && defined(__AVXVNNI__)
#define VNNI "%{vex%} "
#endif
#ifdef VNNI
enum { FAST_INT16 = true, FAST_INT8 = true, A_ZERO_POINT = 128, INT8_ROWS = TILE_ROWS };
#elif (VECTOR_BYTES == 32 && defined(__AVX2__)) || (VECTOR_BYTES == 64 && defined(__AVX512BW__))
// Without VNNI, a multiply only adds its products in pairs, and a second instruction adds those to the sum. With
// 512-bit vectors, that instruction costs all that int16 would gain.
#define PAIR_SUMS
enum { FAST_INT16 = VECTOR_BYTES == 32, FAST_INT8 = true, A_ZERO_POINT = 128, INT8_ROWS = 4 };
#elif VECTOR_BYTES == 16 && defined(__ARM_FEATURE_DOTPROD)
#define SDOT
enum { FAST_INT16 = false, FAST_INT8 = true, A_ZERO_POINT = 0, INT8_ROWS = TILE_ROWS };
#else
enum { FAST_INT16 = false, FAST_INT8 = false, A_ZERO_POINT = 128, INT8_ROWS = TILE_ROWS };
#endif

enum { SUMS_IN_16_BITS = INT8_ROWS < (int)TILE_ROWS }; // see add_int8_twice()

// sum += a b, as one instruction. If it were written in C, gcc would reorder a tile's long run of them, and waste time
// moving the sums from register to register.
#define ACCUMULATE(instruction) __asm__ volatile(instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))

INLINE Vector add_fp32(Vector sum, Vector a, Vector b) {
#if defined(__FMA__) && defined(AVX_VECTORS)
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

// Integer sums are held in a Vector of floats too, bit for bit. If one register has two types, gcc spills it to memory.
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

// add_int16() of one a with two b. With both multiplications before the additions, Zen 3 does that 6% faster.
INLINE void add_int16_to_two(Vector *sums, Vector a, const Vector *b) {
#ifdef PAIR_SUMS
    Words products;
    __asm__ volatile("vpmaddwd %4, %3, %2; vpmaddwd %5, %3, %3; vpaddd %2, %0, %0; vpaddd %3, %1, %1"
                     : "+v"(sums[0]), "+v"(sums[1]), "=&v"(products), "+&v"(a)
                     : "v"(b[0]), "v"(b[1]));
#else
    UNROLLED (v, 2) sums[v] = add_int16(sums[v], (Words)a, (Words)b[v]);
#endif
}

INLINE Vector add_int8(Vector sum, Words a, Words b) {
#ifdef VNNI
    ACCUMULATE(VNNI "vpdpbusd");
#elif defined(PAIR_SUMS)
    Words pairs, ones = (Words){0} + 0x00010001;
    __asm__ volatile("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
                     : "+v"(sum), "=&v"(pairs)
                     : "v"(a), "v"(b), "v"(ones));
#elif defined(SDOT)
    __asm__ volatile("sdot %0.4s, %2.16b, %1.4b[0]" : "+w"(sum) : "w"(a), "w"(b)); // it reads only a's first word
#else
    for (int bit = 0; bit < 32; bit += 8) {
        Words unsigned_a = a >> bit & 255, signed_b = (Words)((Integers)(b << (24 - bit)) >> 24);
        sum = (Vector)((Words)sum + unsigned_a * signed_b);
    }
#endif
    return sum;
}

// add_int8() for two steps, where the second's b is still in memory. The pair sums of both are added while they have 16
// bits, which saves one multiplication in four; rounding.h makes sure that they fit.
INLINE Vector add_int8_twice(Vector sum, Vector a, Vector b, Vector next_a, const Vector *next_b) {
#ifdef PAIR_SUMS
    Words pairs, next_pairs, ones = (Words){0} + 0x00010001;
    __asm__ volatile("vpmaddubsw %4, %3, %1; vpmaddubsw %6, %5, %2; vpaddw %2, %1, %1; vpmaddwd %7, %1, %1; "
                     "vpaddd %1, %0, %0"
                     : "+v"(sum), "=&v"(pairs), "=&v"(next_pairs)
                     : "v"(a), "v"(b), "v"(next_a), "m"(*next_b), "v"(ones));
    return sum;
#else
    return add_int8(add_int8(sum, (Words)a, (Words)b), (Words)next_a, (Words)*next_b);
#endif
}

// The integers that add_int16() or add_int8() has left in `sum`.
INLINE Words as_integers(Vector sum) {
#ifdef AVX_VECTORS
    __asm__ volatile("" : "+v"(sum)); // keeps gcc from moving the cast into the tile's loop
#endif
    return (Words)sum;
}

INLINE Vector as_reals(Words integers) { return __builtin_convertvector((Integers)integers, Vector); }

static const Precision AT_LEAST_16_BITS = FAST_INT16 ? INT16 : FP32;

// The precision for a product that 8 bits would harm.
static Precision finer(Precision precision) { return precision == INT8 ? AT_LEAST_16_BITS : precision; }

static Precision fastest_precision(void) { return FAST_INT8 ? INT8 : AT_LEAST_16_BITS; }
