// What the C tests share: a check that counts, and seeded random numbers.
#pragma once
#include "../lib/base/output.h"
#include "../lib/base/random.h"
#include "../lib/kernels/arena.h"

#ifdef __linux__
#include <sys/prctl.h>
// The tests make thousands of tiny models, and the system would clear a huge page for each.
__attribute__((constructor)) static void use_small_pages(void) { prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L); }
#endif

static long checks_passed, checks_failed;

// CHECK(condition, "what was wrong", ...) reports a failure and goes on.
#define CHECK(condition, ...)                                                                                          \
    ((condition) ? (void)checks_passed++                                                                               \
                 : (void)(checks_failed++, printf("FAIL %s:%d: ", __FILE__, __LINE__), printf(__VA_ARGS__), puts("")))

// The last line of a test's main: `return report("name");`
static int report(const char *name) {
    printf("%s: %ld passed, %ld failed\n", name, checks_passed, checks_failed);
    return checks_failed || !checks_passed;
}

// The larger error. Unlike fmax, it keeps a NaN.
static double worse(double a, double b) { return isnan(a) || a > b ? a : b; }

static uint64_t test_seed = 1;
static uint64_t any_bits(void) { return scramble(test_seed += 0x9e3779b97f4a7c15); }
static long any_between(long least, long most) { return least + (long)(any_bits() % (uint64_t)(most - least + 1)); }
static double any_signed(void) { return (double)(any_bits() >> 11) * 0x1p-52 - 1; } // in [-1, 1)

static Matrix random_matrix(Arena *arena, long height, long width, const char *purpose) {
    Matrix m = new_matrix(arena, height, width);
    for (long i = 0; i < height * width; i++) m.data[i] = 2 * random_fraction(key_for(1, purpose), i) - 1;
    return m;
}

// The largest |a - b| of any element. It is infinite if either matrix holds a NaN.
static inline double largest_difference(Matrix a, Matrix b) {
    double most = 0;
    for (long i = 0; i < a.rows; i++)
        for (long j = 0; j < a.columns; j++) {
            double difference = fabs(*at(a, i, j) - *at(b, i, j));
            if (isnan(difference)) return INFINITY;
            most = fmax(most, difference);
        }
    return most;
}

static inline void write_file(Place place, const void *data, long size) {
    Output output = begin_output(place);
    write_output(&output, (Bytes){(char *)data, size});
    finish_output(&output);
}
