// A table in 4 bits a weight, as `export --small` stores it. Row i is scales[i] times codes from -8 to 7. A row that
// training never touched has the scale 0, and no codes.
#pragma once
#include "../formats/safetensors.h"
#include "../kernels/arena.h"

typedef struct {
    NamedTensor scales; // [rows]
    NamedTensor codes;  // [rows that have a scale, width / 2]  bytes of two codes, each plus 8, the first one low
} SmallTable;

// It has room for the codes of all rows, and none yet.
static SmallTable new_small_table(Arena *arena, const char *name, Matrix table) {
    Matrix codes = new_matrix(arena, table.rows, divide_up(table.columns, 2));
    return (SmallTable){{format("%s.scales", name), new_matrix(arena, table.rows, 1), true},
                        {format("%s.codes", name), rows(codes, 0, 0), .type = U8}};
}

// Rounds the table in place too. A row's weight of the largest size gets the code -8, which is exact, so a second
// rounding changes nothing.
static SmallTable round_table(Arena *arena, const char *name, Matrix table) {
    SmallTable small = new_small_table(arena, name, table);
    for (long i = 0; i < table.rows; i++) {
        real *weights = row(table, i), scale = 0;
        for (long j = 0; j < table.columns; j++)
            if (fabs(weights[j]) > 8 * fabs(scale)) scale = weights[j] / -8;
        if (!scale) continue;

        *row(small.scales.values, i) = scale;
        real *bytes = row(small.codes.values, small.codes.values.rows++);
        for (long j = 0; j < table.columns; j++) {
            long code = MIN(7, lrint(weights[j] / scale));
            weights[j] = scale * code;
            bytes[j / 2] += (code + 8) << j % 2 * 4;
        }
    }
    return small;
}

// `table` must be zeros.
static void read_small_table(const TensorFile *file, const char *name, Matrix table) {
    FREEING Arena arena = {0};
    SmallTable small = new_small_table(&arena, name, table);
    read_tensor(file, &small.scales);
    const real *scales = small.scales.values.data;
    for (long i = 0; i < table.rows; i++) small.codes.values.rows += scales[i] != 0;
    read_tensor(file, &small.codes);

    for (long i = 0, kept = 0; i < table.rows; i++) {
        if (!scales[i]) continue;
        if (!isfinite(8 * scales[i])) fail_damaged(file, "the tensor %s holds a number that is not finite", name);
        const real *bytes = row(small.codes.values, kept++);
        for (long j = 0; j < table.columns; j++) {
            int code = ((int)bytes[j / 2] >> j % 2 * 4 & 15) - 8;
            *at(table, i, j) = scales[i] * code;
        }
    }
}
