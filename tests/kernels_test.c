// Every kernel against a plain loop, at seeded random sizes with the edges among them.
#include "variants.h"

static long any_size(long most) {
    static const long edges[] = {1, 2, TILE_ROWS, LANES, TILE_COLUMNS, BLOCK_ROWS, BLOCK_DEPTH, ROUNDING_GROUP};
    long edge = edges[any_between(0, COUNT(edges) - 1)] + any_between(-1, 1);
    return any_between(0, 1) && edge >= 1 && edge <= most ? edge : any_between(1, most);
}

// The gaps between its rows hold NaN, which spreads if it is read, and shows if it is overwritten.
static Matrix gapped_matrix(long height, long width, bool flipped) {
    if (flipped) return transposed(gapped_matrix(width, height, false));
    long step = width + any_between(0, 3);
    Matrix m = {allocate(height * step, sizeof(real)), height, width, step, 1};
    for (long i = 0; i < height * step; i++) m.data[i] = i % step < width ? (real)any_signed() : NAN;
    return m;
}

static bool gaps_are_untouched(Matrix m) {
    for (long i = 0; i < m.rows * m.row_step; i++)
        if (i % m.row_step >= m.columns && !isnan(m.data[i])) return false;
    return true;
}

// To 8 significant bits, ties to even, by arithmetic rather than by the kernel's bit tricks.
static void round_to_bf16(Matrix m) {
    for (long n = 0; n < m.rows * m.columns; n++) {
        real *x = at(m, n / m.columns, n % m.columns);
        int exponent;
        double fraction = frexp(*x, &exponent);
        *x = (real)ldexp(rint(fraction * 256), exponent - 8);
    }
}

static void check_matmul(long m, long n, long k, bool bf16) {
    bool flip_a = any_between(0, 1), flip_b = any_between(0, 1), with_bias = any_between(0, 1);
    long plus = any_between(0, 2); // nothing, another matrix, or c itself
    Matrix a = gapped_matrix(m, k, flip_a), b = gapped_matrix(k, n, flip_b), bias = gapped_matrix(1, n, false);
    Matrix start = gapped_matrix(m, n, false), c[3], sums = gapped_matrix(3, m, false);
    for (int i = 1; i < 3; i++) copy(rows(sums, i, 1), rows(sums, 0, 1));
    for (long i = 0; flip_a && i < m * k; i++) row(sums, 2)[i / k] += *at(a, i / k, i % k);
    for (int i = 0; i < 3; i++) {
        c[i] = gapped_matrix(m, n, false);
        copy(c[i], start);
        Product p = {c[i], a, b, with_bias ? bias.data : NULL, (Matrix[]){{0}, start, c[i]}[plus], bf16 ? BF16 : FP32};
        if (flip_a && i < 2) p.a_sums = row(sums, i);
        use_threads(i == 1 ? any_between(2, 7) : 1);
        if (i == 2 && bf16) {
            round_to_bf16(a);
            round_to_bf16(b);
        }
        (i == 2 ? plain_matmul : tuned_matmul)(p);
    }
    CHECK(largest_difference(rows(sums, 0, 1), rows(sums, 2, 1)) <= 2e-7 * (double)(k + 4) &&
              largest_difference(rows(sums, 0, 1), rows(sums, 1, 1)) == 0 && gaps_are_untouched(sums),
          "the sums of a in matmul %ld x %ld x %ld", m, n, k);
    double error = largest_difference(c[0], c[2]);
    CHECK(error <= 2e-7 * (double)(k + 4) && gaps_are_untouched(c[0]) && gaps_are_untouched(c[1]),
          "matmul %ld x %ld x %ld (flips %d %d, bf16 %d) is out by %g", m, n, k, flip_a, flip_b, bf16, error);
    CHECK(largest_difference(c[0], c[1]) == 0, "matmul %ld x %ld x %ld depends on the threads", m, n, k);
    free(a.data);
    free(b.data);
    free(bias.data);
    free(start.data);
    free(sums.data);
    free(c[0].data);
    free(c[1].data);
    free(c[2].data);
}

// The error of each element, as a share of what Cauchy-Schwarz allows that element to be.
static double relative_error(Matrix c, Matrix a, Matrix b) {
    double most = 0;
    for (long n = 0; n < c.rows * c.columns; n++) {
        double want = 0, a_squares = 0, b_squares = 0;
        for (long k = 0; k < a.columns; k++) {
            double x = *at(a, n / c.columns, k), y = *at(b, k, n % c.columns);
            want += x * y;
            a_squares += x * x;
            b_squares += y * y;
        }
        most = worse(most, fabs(*at(c, n / c.columns, n % c.columns) - want) / (sqrt(a_squares * b_squares) + 1e-300));
    }
    return most;
}

// Each row of a is of a kind: zeros, all alike (the largest sums), one outlier, tiny, huge, or plain.
static void check_integers(long m, long n, long k, Precision precision) {
    Matrix a = gapped_matrix(m, k, any_between(0, 1)), b = gapped_matrix(k, n, any_between(0, 1));
    Matrix c = gapped_matrix(m, n, false), threaded = gapped_matrix(m, n, false), bias = gapped_matrix(1, n, false);
    for (long j = 0; j < k; j++) {
        *at(b, j, 0) = -3;
        for (long i = 0; i < m; i++) {
            real x = *at(a, i, j);
            *at(a, i, j) = (real[]){0, 5, j == k / 2 ? 1e4f : x, x * 1e-25f, x * 1e25f, x, x}[i % 7];
        }
    }

    use_threads(1);
    matmul(c, a, b, .precision = precision);
    // In int16 the worst case is a row and a column of equal numbers. Each becomes 46300 / sqrt(depth), give or take
    // 1/2.
    double int16_limit = (sqrt((double)MIN(k, 2L * BLOCK_DEPTH)) + 1) / 46300;
    double error = relative_error(c, a, b), limit = precision == INT8 ? 0.012 : int16_limit;
    CHECK(error < limit && gaps_are_untouched(c), "precision %d, %ld x %ld x %ld is out by %g", precision, m, n, k,
          error);
    use_threads(any_between(2, 7));
    matmul(threaded, a, b, .precision = precision);
    CHECK(largest_difference(c, threaded) == 0, "precision %d, %ld x %ld x %ld depends on the threads", precision, m, n,
          k);

    matmul(threaded, a, b, bias.data, threaded, precision);
    for (long j = 0; j < n; j++) *at(c, 5, j) += *at(c, 5, j) + bias.data[j];
    CHECK(largest_difference(rows(c, 5, 1), rows(threaded, 5, 1)) < 1e-6 * (double)k + 1e-6,
          "the bias and what is added");
    for (real **data = (real *[]){a.data, b.data, c.data, threaded.data, bias.data, NULL}; *data; data++) free(*data);
}

// What is not finite spoils its own row or column of c, as in fp32, and no other.
static void check_not_finite(Precision precision, real bad, bool flipped) {
    Matrix a = gapped_matrix(9, 70, flipped), b = gapped_matrix(70, 5, flipped), c = gapped_matrix(9, 5, false);
    *at(a, 2, 69) = *at(b, 3, 4) = bad;
    matmul(c, a, b, .precision = precision);
    for (long n = 0; n < 45; n++)
        CHECK(!isfinite(*at(c, n / 5, n % 5)) == (n / 5 == 2 || n % 5 == 4), "precision %d loses or spreads %g",
              precision, bad);
}

// Like a row of d_logits: one number is large, and all the others together weigh as much.
static void check_dither(bool flipped) {
    enum { HEIGHT = 200, DEPTH = 700 };
    Matrix a = gapped_matrix(HEIGHT, DEPTH, flipped), ones = gapped_matrix(DEPTH, 1, false);
    Matrix c = gapped_matrix(HEIGHT, 1, false), threaded = copy_of(c);
    for (long k = 0; k < DEPTH; k++) {
        *row(ones, k) = 1;
        for (long i = 0; i < HEIGHT; i++) *at(a, i, k) = k == i ? -1 : (1 + *at(a, i, k)) / (DEPTH - 1);
    }

    double means[2] = {0};
    for (int dithered = 0; dithered < 2; dithered++) {
        use_threads(1);
        matmul(c, a, ones, .precision = INT8, .dithered = dithered);
        for (long i = 0; i < HEIGHT; i++) means[dithered] += *row(c, i) / HEIGHT;
    }
    // A row's sum is 0, with a deviation of 0.08, so the limit is four standard errors.
    CHECK(means[0] < -0.9 && fabs(means[1]) < 0.023, "the mean is %g without dither, and %g with", means[0], means[1]);
    use_threads(5);
    matmul(threaded, a, ones, .precision = INT8, .dithered = true);
    CHECK(largest_difference(c, threaded) == 0, "dither depends on the threads");
}

// The forward pass has at least 16 bits, and the gradients have 8.
static void check_mixed_precision(void) {
    Matrix x = random_matrix(&lasting, 20, 30, "x"), d_y = random_matrix(&lasting, 20, 40, "d_y"), y[2], d_x[2];
    Linear w = {{random_matrix(&lasting, 40, 30, "w"), new_matrix(&lasting, 40, 30)}};
    for (int i = 0; i < 2; i++) {
        y[i] = copy_of(d_y);
        d_x[i] = copy_of(x);
        linear(&(Pass){.sequences = 1, .length = 20, .precision = i ? AT_LEAST_16_BITS : MIXED}, y[i], x, w);
        linear_backward(&(Pass){.sequences = 1, .length = 20, .precision = i ? INT8 : MIXED}, d_x[i], d_y, x, w);
    }
    CHECK(largest_difference(y[0], y[1]) == 0 && largest_difference(d_x[0], d_x[1]) == 0, "--precision mixed");
}

// The rows and columns that come nearest to an overflow: all alike, or with one number that is not zero.
static void check_factors(long depth, bool alike, real size) {
    real *room = new_matrix(&lasting, 8 * GROUP, round_up(depth, GROUP)).data;
    Matrix a = take_zeros(&room, GROUP, depth), b = take_zeros(&room, depth, GROUP),
           c = take_matrix(&room, GROUP, GROUP);
    long count = alike ? depth : 1;
    for (long k = 0; k < count; k++)
        for (long i = 0; i < GROUP; i++) row(a, i)[k] = row(b, k)[i] = size;
    Factor left = along_rows(&room, new_factor(INT16, a)), right = along_columns(&room, new_factor(INT16, b));
    multiply_factors(c, left, right, false);
    double want = (double)size * size * (double)count, got = *at(c, GROUP - 1, GROUP - 1);
    CHECK(isnan(size) ? isnan(got) : fabs(got - want) <= 1e-3 * want, "factors of depth %ld give %g, not %g", depth,
          got, want);
}

// Integer sums are exact, so every CPU and every emulation must give these very bytes, of which there are two kinds.
static void int8_is_the_same_everywhere(void) {
    Matrix a = random_matrix(&lasting, 13, 701, "a"), b = random_matrix(&lasting, 701, 70, "b"),
           c = new_matrix(&lasting, 13, 70);
    matmul(c, a, b, .precision = INT8);
    uint64_t total = checksum(0, c.data, sizeof(real) * 13 * 70);
    CHECK(total == (SUMS_IN_16_BITS ? 0xbe9543a842c38a4a : 0x931c5d3694e909f4), "int8 gives the checksum %llx",
          (unsigned long long)total);
}

// A product of several blocks each way is right, and the same however many threads share its rows.
static void check_blocks(long threads, bool flip_a) {
    long m = BLOCK_ROWS + 1, n = BLOCK_WORDS / BLOCK_DEPTH + 65, k = 2L * BLOCK_DEPTH - 1;
    Matrix alone = gapped_matrix(m, n, false), helped = copy_of(alone), plain = copy_of(alone);
    Matrix a = gapped_matrix(m, k, flip_a), b = gapped_matrix(k, n, false);
    use_threads(1);
    matmul(alone, a, b, .plus = alone);
    plain_matmul((Product){rows(plain, m - 2, 2), rows(a, m - 2, 2), b, .plus = rows(plain, m - 2, 2)});
    CHECK(largest_difference(rows(alone, m - 2, 2), rows(plain, m - 2, 2)) < 1e-4, "a product of several blocks");
    use_threads(threads);
    matmul(helped, a, b, .plus = helped);
    CHECK(largest_difference(alone, helped) == 0, "%ld threads on a product of several blocks", threads);
    free(alone.data);
    free(a.data);
    free(b.data);
}

// Every iteration runs once. The first waits for the last of its own thread's share, which only a helper can then run.
static void check_shared_loop(long count, long threads) {
    SCOPED atomic_int *runs = allocate(count + 1, sizeof *runs);
    use_threads(threads);
    bool has_helpers = thread_count() > 1 && count >= 2 * threads;
    double deadline = now() + 60;
    atomic_bool was_helped = !has_helpers;
    IN_PARALLEL (i, count) {
        while (i == 0 && !was_helped && now() < deadline) {
            was_helped = runs[count / threads - 1] > 0;
            sched_yield();
        }
        runs[i]++;
    }

    long once = 0;
    for (long i = 0; i < count; i++) once += runs[i] == 1;
    CHECK(once == count && !runs[count] && was_helped, "a loop of %ld on %ld threads", count, threads);
}

static void check_reductions(long n) {
    Matrix xy = gapped_matrix(2, n, false);
    real *x = row(xy, 0), *y = row(xy, 1);
    double total = 0, products = 0, most = -INFINITY, exponentials = 0, error = 0;
    for (long i = 0; i < n; i++) {
        total += x[i];
        products += (double)x[i] * y[i];
    }
    CHECK(fabs(sum(x, n) - total) <= 1e-7 * (double)n, "sum of %ld", n);
    CHECK(fabs(dot(x, y, n) - products) <= 1e-7 * (double)n, "dot of %ld", n);
    for (long i = 0; i < n; i++) {
        y[i] = x[i] = 20 * x[i] - 300;
        most = worse(most, x[i]);
    }
    CHECK(maximum(x, n) == most, "maximum of %ld", n);
    for (long i = 0; i < n; i++) exponentials += exp((double)x[i]);
    CHECK(fabs(softmax(x, n) - log(exponentials)) < 5e-5, "log sum of %ld", n);
    for (long i = 0; i < n; i++) error += fabs(x[i] - exp((double)y[i]) / exponentials);
    CHECK(error < 1e-6, "softmax of %ld is out by %g", n, error);
    free(xy.data);
}

static void check_functions(void) {
    double exp_error = 0, cdf_error = 0;
    for (long i = -87000; i <= 87000; i++) {
        real x = (real)i / 1000;
        exp_error = worse(exp_error, fabs(exponential(x) / exp((double)x) - 1));
        cdf_error = worse(cdf_error, fabs(normal_cdf(x) - erfc(-x / sqrt(2)) / 2));
    }
    CHECK(exp_error < 4e-7, "exponential is out by %g", exp_error);
    CHECK(cdf_error < 3e-7, "normal_cdf is out by %g", cdf_error);
    CHECK(exponential(-INFINITY) == 0 && exponential(-88) == 0 && exponential(0) == 1, "exponential's exact values");
    CHECK(sigmoid(1e30f) == 1 && sigmoid(-1e30f) < 1e-37f, "huge arguments");
    CHECK(!isfinite(softmax((real[]){1, INFINITY, 2}, 3)), "softmax hides an overflow");
    flush_denormals();
    volatile real tiny = 1e-30f, product = tiny * 1e-10f;
    CHECK(product == 0, "denormals are not flushed");
}

static void check_row_operations(long height, long n) {
    Pass p = {.shape = {.norm_epsilon = 1e-5, .exact_gelu = any_between(0, 1)}, .sequences = 1, .length = height};
    Matrix x = gapped_matrix(height, n, false), y = gapped_matrix(height, n, false),
           want = new_matrix(&lasting, height, n);
    Matrix both = gapped_matrix(2, n, false), gain = rows(both, 0, 1), bias = rows(both, 1, 1);
    for (long t = 0; t < height; t++) {
        double mean = 0, variance = 0;
        for (long i = 0; i < n; i++) mean += (row(x, t)[i] *= 6) / (double)n;
        for (long i = 0; i < n; i++) variance += pow(row(x, t)[i] - mean, 2) / (double)n;
        for (long i = 0; i < n; i++)
            row(want, t)[i] = (real)(gain.data[i] * (row(x, t)[i] - mean) / sqrt(variance + 1e-5) + bias.data[i]);
    }
    norm(&p, y, x, (Norm){{gain}, {bias}});
    CHECK(largest_difference(y, want) < 1e-5 && gaps_are_untouched(y), "norm of width %ld", n);

    for (long i = 0; i < height * n; i++) {
        double v = *at(x, i / n, i % n), inner = sqrt(2 / M_PI) * (v + 0.044715 * v * v * v);
        want.data[i] = (real)(v / 2 * (1 + (p.shape.exact_gelu ? erf(v / sqrt(2)) : tanh(inner))));
    }
    activate(&p, y, x);
    CHECK(largest_difference(y, want) < 2e-6 && gaps_are_untouched(y), "GELU of width %ld", n);

    copy(gain, bias);
    for (long i = 0; i < height * n; i++) gain.data[i % n] += *at(x, i / n, i % n);
    add_column_sums(bias.data, x);
    CHECK(largest_difference(bias, gain) < 2e-6 * (double)height, "column sums of %ld x %ld", height, n);
    free(x.data);
    free(y.data);
    free(both.data);
}

// The whole square of scores at once, as the formula reads.
static void check_attention(long length, long window) {
    long heads = any_between(1, 3), size = any_between(1, 20), width = heads * size;
    Mixing m = {.shape = {.heads = heads, .kv_heads = heads, .head_size = size, .window = window}, 1, length};
    m.rescore = rescore;
    m.in = gapped_matrix(length, 3 * width, false);
    m.out = gapped_matrix(length, width, false);
    m.buffers = (Matrix[]){new_matrix(&lasting, length, heads)};
    Matrix want = new_matrix(&lasting, length, width);
    for (long h = 0; h < width; h += size)
        for (long t = 0; t < length; t++) {
            double total = 0, mixed[20] = {0};
            for (long s = window ? MAX(0, t - window + 1) : 0; s <= t; s++) {
                double score = 0;
                for (long i = h; i < h + size; i++) score += (double)row(m.in, t)[i] * row(m.in, s)[width + i];
                double weight = exp(score / sqrt((double)size));
                for (long i = 0; i < size; i++) mixed[i] += weight * row(m.in, s)[2 * width + h + i];
                total += weight;
            }
            for (long i = 0; i < size; i++) row(want, t)[h + i] = (real)(mixed[i] / total);
        }
    each_head(&m, attend);
    CHECK(largest_difference(m.out, want) < 2e-6, "attention over %ld tokens, window %ld", length, window);
    clear(m.out);
    tiled_attention(&m);
    CHECK(largest_difference(m.out, want) < 2e-6 && gaps_are_untouched(m.out), "tiles over %ld tokens, window %ld",
          length, window);
    free(m.in.data);
    free(m.out.data);
}

// Unless --precision is fp32, attention multiplies in 16 bits where that is fast.
static void check_attention_in_integers(long length, long size, long window) {
    Mixing m[2] = {{.shape = {.heads = 2, .kv_heads = 1, .head_size = size, .window = window}, .sequences = 1, length}};
    m->in = random_matrix(&lasting, length, 4 * size, "in");
    m->d_out = random_matrix(&lasting, length, 2 * size, "d_out");
    m->buffers = (Matrix[]){new_matrix(&lasting, length, 2)};
    m->rescore = rescore;
    m[1] = m[0];
    m[1].precision = INT8;
    for (int i = 0; i < 2; i++) {
        m[i].out = copy_of(m->d_out);
        m[i].d_in = copy_of(m->in);
        tiled_attention(&m[i]);
        tiled_attention_backward(&m[i]);
    }
    double error = largest_difference(m[0].out, m[1].out) + largest_difference(m[0].d_in, m[1].d_in);
    CHECK(error < 1e-3 && (error > 0) == FAST_INT16,
          "attention in integers, %ld tokens with heads of %ld and a window of %ld, is out by %g", length, size, window,
          error);
}

// An empty product leaves the bias and what is added, and an empty c is left alone.
static void check_empty_matmuls(void) {
    Matrix c = gapped_matrix(9, 20, false), bias = gapped_matrix(1, 20, false), want = copy_of(c);
    for (long i = 0; i < c.rows; i++) add_scaled(row(want, i), 1, bias.data, c.columns);
    matmul(c, columns(want, 0, 0), rows(want, 0, 0), bias.data, c);
    matmul(rows(c, 0, 0), rows(want, 0, 0), new_matrix(&lasting, 20, 20));
    matmul(columns(c, 0, 0), want, new_matrix(&lasting, 20, 0));
    CHECK(largest_difference(c, want) == 0, "a matmul with a size of zero");
}

// Each call counts once, whichever thread makes it and however many threads share its work.
static void products_are_counted(void) {
    Matrix a = new_matrix(&lasting, 40, 30), b = new_matrix(&lasting, 30 + 2, TILE_COLUMNS);
    Matrix c = new_matrix(&lasting, 40, TILE_COLUMNS);
    b = rows(b, 0, 30);
    use_threads(4);
    matmul(c, a, b);
    CHECK(products_counted == 0, "products are counted unasked");

    counting_products = true;
    matmul(c, a, b);
#pragma omp parallel for
    for (long i = 0; i < 40; i++) matmul(rows(c, i, 1), rows(a, i, 1), b, .precision = i % 2 ? FP32 : INT16);
    counting_products = false;
    CHECK(products_counted == 2L * 40 * 30 * TILE_COLUMNS, "counted %ld products", (long)products_counted);
}

// A buffer that a fork fills as soon as it is made must survive being only counted.
static void a_counted_matrix_may_be_filled(void) {
    Arena arena = {.counting = true};
    Matrix m = new_matrix(&arena, 1L << 40, 1000);
    *at(m, m.rows - 1, 999) = m.data[100000] = 1;
    CHECK(arena.bytes == 0x1p42 * 1000 && !arena.chunk_count, "counted %g bytes", arena.bytes);
    free_arena(&arena);
}

static void check_dropout(void) {
    Pass p = {.sequences = 1, .length = 300, .dropout = 0.25f, .dropout_key = 7};
    Matrix ones = new_matrix(&lasting, 300, 301), first = copy_of(ones), second = copy_of(ones);
    double n = 300 * 301, mean = 0, both = 0, neighbours = 0;
    for (long i = 0; i < (long)n; i++) ones.data[i] = 1;
    dropout(&p, first, ones, (Matrix){0}, 1);
    dropout(&p, second, ones, (Matrix){0}, 2);
    for (long i = 1; i < (long)n; i++) {
        mean += first.data[i] / n;
        both += (!first.data[i] && !second.data[i]) / n;
        neighbours += (!first.data[i] && !first.data[i - 1]) / n;
    }
    CHECK(fabs(mean - 1) < 0.008, "dropout changes the mean to %g", mean); // each limit is four standard errors
    CHECK(fabs(both - 0.0625) < 0.0033 && fabs(neighbours - 0.0625) < 0.004, "dropout's masks are not independent");
}

int main(void) {
    for (int i = 0; i < 300; i++) check_matmul(any_size(i % 3 ? 60 : 8), any_size(80), any_size(80), false);
    for (int i = 0; i < 12; i++) {
        check_matmul(any_size(20), any_size(1100), any_size(600), false);
        check_matmul(any_size(300), any_size(40), any_size(600), false);
        check_matmul(TILE_ROWS + any_size(20), any_size(600), any_size(1100), true); // one strip alone stays in fp32
    }
    for (int i = 0; i < 100; i++) check_matmul(TILE_ROWS + any_size(60), any_size(80), any_size(80), true);
    for (Precision precision = BF16; precision <= INT8; precision++) {
        for (int i = 0; i < 60 && precision != BF16; i++)
            check_integers(TILE_ROWS + any_size(i % 6 ? 60 : 10), any_size(i % 6 == 1 ? 500 : 70),
                           any_size(i % 6 ? 80 : 1700), precision);
        for (int i = 0; i < 6; i++)
            check_not_finite(precision, (real[]){NAN, -INFINITY, float_of(0x7fffffff)}[i / 2], i % 2);
    }
    int8_is_the_same_everywhere();
    check_dither(false);
    check_dither(true);
    check_mixed_precision();
    for (int i = 0; i < 20; i++) check_factors(any_size(512), i % 2, (real[]){1, -3e-9f, 7e8f, 0, NAN}[i % 5]);
    for (long threads = 2; threads <= 7; threads++) check_blocks(threads, threads % 2);
    for (long i = 0; i < 30; i++) check_shared_loop(i < 10 ? i : any_size(1000), 1 + i % 7);
    for (long n = 1; n < 140; n++) {
        check_reductions(n);
        check_row_operations(any_size(20), n);
    }
    for (int i = 0; i < 24; i++) check_attention(any_size(200), i % 2 ? any_size(100) : 0);
    check_attention_in_integers(918, 48, 0);
    check_attention_in_integers(918, 48, 800);
    for (int i = 0; i < 12; i++)
        check_attention_in_integers(7 + any_size(300), any_size(70), i % 2 ? 1 + any_size(100) : 0);
    check_empty_matmuls();
    products_are_counted();
    a_counted_matrix_may_be_filled();
    check_functions();
    check_dropout();
    return report("kernels_test");
}
