// Vectors of the CPU's own width, and the few functions that loops need in order to be vectorised.
#pragma once
#include "arena.h"

#ifndef VECTOR_BYTES
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#endif
#if defined(__AVX__) && (VECTOR_BYTES < 64 || defined(__AVX512F__)) && !defined(DOUBLE)
#define AVX_VECTORS // a Vector is one of x86's registers of floats, so assembly can name it
#endif
enum { LANES = VECTOR_BYTES / sizeof(real) };
typedef real Vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
typedef real Quad __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real)), may_alias));

// INLINE and UNROLLED insist, so that constant arguments fold and arrays become registers. OUTLINE forbids inlining.
// Every copy of an INLINE function is compiled anew, so keep it for short functions and for the matmul's tiles.
#define OUTLINE static __attribute__((noinline))
#if defined(SANITIZED) || !defined(__OPTIMIZE__) // there, inlining and unrolling would double the time to compile
#define INLINE static inline
#define UNROLLED(i, count) for (int i = 0; i < (count); i++)
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, count) _Pragma("clang loop unroll(full)") for (int i = 0; i < (count); i++)
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)
#endif

// A loop whose iterations do not depend on each other, so that it may run in vectors.
#define VECTORISED(i, count) _Pragma("omp simd") for (long i = 0; i < (count); i++)

// The same for a constant count of whole vectors, with no loop left over them.
#define IN_VECTORS(i, count)                                                                                           \
    UNROLLED (vector, (count) / LANES)                                                                                 \
    _Pragma("omp simd") for (long i = (long)vector * LANES; i < (long)(vector + 1) * LANES; i++)

// The matmul computes a tile of c at once. Its sums fill the vector registers, except for the few that hold a and b:
// 12 sums on a CPU with 16 registers, and 24 on one with 32.
#if VECTOR_BYTES == 64 || defined(__aarch64__)
enum { TILE_VECTORS = 4 };
#else
enum { TILE_VECTORS = 2 };
#endif
enum { TILE_ROWS = 6, TILE_COLUMNS = TILE_VECTORS * LANES };

INLINE Vector load(const real *x) { return *(const Vector *)x; }
INLINE void store(real *x, Vector v) { *(Vector *)x = v; }

// Loads the first `count` lanes, and fills the others with `rest`. On a CPU with masks, the loop becomes one masked
// load. It compares ints, because a mask made from longs would take two vectors.
INLINE Vector load_some(const real *x, long count, real rest) {
    if (count >= LANES) return load(x);
    real lanes[LANES];
    VECTORISED (i, LANES) lanes[i] = (int)i < (int)count ? x[i] : rest;
    return load(lanes);
}

INLINE real add_lanes(Vector v) {
    if (LANES == 2) return v[0] + v[1]; // doubles in 16 bytes
    Quad total = {0};
    UNROLLED (i, LANES / 4) total += (Quad){v[4 * i], v[4 * i + 1], v[4 * i + 2], v[4 * i + 3]};
    return (total[0] + total[2]) + (total[1] + total[3]);
}

// The body of a function that adds up n terms, where term(i, count) is a vector of `count` of them from number i on.
// A term's lane depends only on i, so zeros at the end change no bit of the result.
#define SUM_OF(term)                                                                                                   \
    Vector even = {0}, odd = {0};                                                                                      \
    long i = 0;                                                                                                        \
    for (; i + 2 * LANES <= n; i += 2 * LANES) {                                                                       \
        even += term(i, LANES);                                                                                        \
        odd += term(i + LANES, LANES);                                                                                 \
    }                                                                                                                  \
    if (i < n) even += term(i, n - i);                                                                                 \
    if (i + LANES < n) odd += term(i + LANES, n - i - LANES);                                                          \
    return add_lanes(even + odd)
#define ELEMENTS(i, count) load_some(x + (i), count, 0)
#define PRODUCTS(i, count) (load_some(x + (i), count, 0) * load_some(y + (i), count, 0))
INLINE real sum(const real *x, long n) { SUM_OF(ELEMENTS); }
INLINE real dot(const real *x, const real *y, long n) { SUM_OF(PRODUCTS); }

INLINE void prefetch_to_l2(const real *x) { __builtin_prefetch(x, 0, 2); }

// Prefetches row i. A prefetch never faults, so the row may lie past the end of the matrix.
INLINE void fetch_row(Matrix m, long i) {
    for (long j = 0; j < m.columns; j += LINE_REALS) prefetch_to_l2(row(m, i) + j);
}

// y = scale x
INLINE void set_scaled(real *y, real scale, const real *x, long n) {
    VECTORISED (i, n) y[i] = scale * x[i];
}

// y += scale x
INLINE void add_scaled(real *y, real scale, const real *x, long n) {
    VECTORISED (i, n) y[i] += scale * x[i];
}

// a > b ? a : b, in each lane. A comparison of vectors gives a mask: all ones where it holds. x86 has one instruction
// for all of that, which gcc does not find.
INLINE Vector larger(Vector a, Vector b) {
#ifdef AVX_VECTORS
    __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "vm"(b));
    return a;
#else
    __typeof__(a > b) take_a = a > b;
    return (Vector)((take_a & (__typeof__(take_a))a) | (~take_a & (__typeof__(take_a))b));
#endif
}

static real maximum(const real *x, long n) {
    Vector even = load_some(x, n, -INFINITY), odd = even; // two, so that no instruction waits for the one before it
    for (long i = LANES; i < n; i += LANES) {
        SWAP(even, odd);
        even = larger(even, load_some(x + i, n - i, -INFINITY));
    }
    even = larger(even, odd);
    real most = even[0];
    UNROLLED (i, LANES) most = MAX(most, even[i]);
    return most;
}

INLINE real square_root(real x) { return sqrt(x); } // for a float, this is compiled as sqrtf

#ifdef DOUBLE
INLINE real exponential(real x) { return exp(x); }
INLINE real logarithm(real x) { return log(x); }
INLINE real normal_cdf(real x) { return erfc(-x / sqrt(2)) / 2; }
#else
INLINE real logarithm(real x) { return logf(x); }

typedef union {
    float number;
    uint32_t bits;
} FloatBits;
INLINE uint32_t bits_of(float x) { return (FloatBits){x}.bits; }
INLINE float float_of(uint32_t bits) { return (FloatBits){.bits = bits}.number; }

// e^x = 2^n e^r with n = round(x / ln 2), and e^r by a fitted polynomial. No branch and no call, so a loop over it
// vectorises. The relative error is below 4e-7; from -88 down the result is 0, and from 88 up it is e^88.
INLINE real exponential(real x) {
    // Clamps x to [-88, 88] by its bits, for which gcc writes faster code than for floats. As unsigned integers, the
    // floats below -88 are the largest; as signed integers, those above 88 are.
    uint32_t bits = bits_of(x), least = bits_of(-88);
    int32_t raised = MIN(bits, least), most = bits_of(88);
    x = float_of(MIN(raised, most));

    // A float near 1.5 x 2^23 has no bits for a fraction, so this sum rounds x / ln 2, and its low bits are n + 127.
    // Moved into a float's exponent, those bits make 2^n.
    float shifted = x * 1.44269504f + (0x1.8p23f + 127);
    float n = shifted - (0x1.8p23f + 127);
    float r = x - n * 0.693359375f + n * 2.12194440e-4f; // x - n ln 2, with ln 2 in two parts for accuracy
    float series = 0.999999707f + r * (0.499991491f + r * (0.166676366f + r * (0.0418979856f + r * 0.00829031325f)));
    return float_of(bits_of(shifted) << 23) * (1 + r * series);
}

// The probability that a standard normal is below x, to 3e-7 (Abramowitz and Stegun, 7.1.26).
INLINE real normal_cdf(real x) {
    float t = 1 / (1 + 0.23164189f * fabsf(x));
    float series = 0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
    float tail = 0.5f * t * series * exponential(-0.5f * x * x);
    return x < 0 ? tail : 1 - tail;
}
#endif

INLINE real normal_density(real x) { return (real)0.3989422804014327 * exponential(-x * x / 2); }
INLINE real sigmoid(real x) { return 1 / (1 + exponential(-x)); }
INLINE real softplus(real x) { return x > 30 ? x : (real)log1p(exponential(x)); }
INLINE real silu(real x) { return x * sigmoid(x); }
INLINE real silu_slope(real x) { return sigmoid(x) * (1 + x * (1 - sigmoid(x))); }
INLINE real hyperbolic_tangent(real x) { return 2 * sigmoid(2 * x) - 1; }

// Numbers below 1e-38 take a slow path in many CPUs, and a trained softmax is full of them: treat them as zero.
static void flush_denormals_here(void) {
#if defined(__SSE__)
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
#elif defined(__aarch64__)
    __asm__ volatile("mrs x9, fpcr; orr x9, x9, #(1 << 24); msr fpcr, x9" : : : "x9");
#endif
}

static void flush_denormals(void) {
    flush_denormals_here(); // clang's OpenMP restores the main thread's setting after a parallel region
#pragma omp parallel
    flush_denormals_here();
}
