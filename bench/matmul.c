// matmul [M N K]: the machine's ceiling, and a matmul from three loops to ours, in GFLOP/s, as one line of JSON.
#include "../model.h"

enum { CHAINS = 12, ROUNDS = 2000000 };
static volatile real sink;
static Arena lasting;

// Multiply-adds that never leave the registers, on enough chains to hide each one's latency.
static void ceiling(Product p) {
#pragma omp parallel
    {
        Vector sums[CHAINS], x = load(p.a.data), y = load(p.b.data);
        UNROLLED (i, CHAINS) sums[i] = load(p.a.data + i);
        for (long round = 0; round < ROUNDS; round++) {
            UNROLLED (i, CHAINS) sums[i] = sums[i] * x + y;
        }
        UNROLLED (i, CHAINS - 1) sums[0] += sums[i + 1];
        sink = add_lanes(sums[0]);
    }
}

// The same three loops with the inner two swapped: the innermost now runs along rows, so it vectorises.
static void reordered(Product p) {
    clear(p.c);
#pragma omp parallel for
    for (long i = 0; i < p.c.rows; i++)
        for (long k = 0; k < p.a.columns; k++) {
            real *c = row(p.c, i), *b = row(p.b, k), a = row(p.a, i)[k];
#pragma omp simd
            for (long j = 0; j < p.c.columns; j++) c[j] += a * b[j];
        }
}

// Register tiles, with b read where it lies, as it is for any product of only a few rows.
static void tiled(Product p) {
#pragma omp parallel for
    for (long top = 0; top < p.c.rows; top += TILE_ROWS) tuned_matmul(some_rows(p, top, TILE_ROWS));
}

static Matrix any_matrix(long height, long width) {
    Matrix m = new_matrix(&lasting, height, width);
    for (long i = 0; i < height * width; i++) m.data[i] = 2 * random_fraction(scramble(1), i) - 1;
    return m;
}

int main(int count, char **words) {
    long size[3] = {1536, 1536, 1536};
    for (int i = 1; i < count && i <= 3; i++) size[i - 1] = MAX(32, strtol(words[i], NULL, 10));
    long m = size[0], n = size[1], k = size[2];
    Product p = {new_matrix(&lasting, m, n), any_matrix(m, k), any_matrix(k, n)}, flip_a = p, flip_b = p, int16 = p,
            int8 = p;
    int16.precision = INT16;
    int8.precision = INT8;
    flip_a.a = transposed(any_matrix(k, m));
    flip_b.b = transposed(any_matrix(n, k));
    struct {
        const char *name;
        void (*multiply)(Product);
        Product product;
        double best;
    } ways[] = {{"ceiling", ceiling, p},
                {"three_loops", plain_matmul, some_rows(p, 0, 32)},
                {"reordered", reordered, some_rows(p, 0, m / 4)},
                {"tiled", tiled, p},
                {"a_b", tuned_matmul, p},
                {"a_bt", tuned_matmul, flip_b},
                {"at_b", tuned_matmul, flip_a},
                {"int16", tuned_matmul, int16},
                {"int8", tuned_matmul, int8}};
    for (int round = 0; round < 9; round++) // in alternation; the best of each, as noise only ever slows
        for (long i = 0; i < COUNT(ways); i++) {
            double flops =
                2.0 * (double)(i ? ways[i].product.c.rows * n * k : thread_count() * ROUNDS * CHAINS * LANES);
            double start = now();
            ways[i].multiply(ways[i].product);
            ways[i].best = fmax(ways[i].best, flops / (now() - start) / 1e9);
        }
    for (long i = 0; i < COUNT(ways); i++) printf("%s\"%s\": %.1f", i ? ", " : "{", ways[i].name, ways[i].best);
    puts("}");
    return 0;
}
