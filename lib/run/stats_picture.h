// stats.svg: a heat map with a row for each name, a panel for each measure, and in each panel a column for each
// evaluation. A cell's colour compares it with the same tensor in all layers and at all steps, so a healthy run is
// pale.
#pragma once
#include "../../parts/record.h"
#include "../base/containers.h"
#include "../base/random.h"
#include "../base/statistics.h"
#include "../formats/svg.h"

enum { NAMES_WIDTH = 200, PANEL_WIDTH = 190, CELLS_WIDTH = 120, HEADER_HEIGHT = 84, ROW_HEIGHT = 14 };

// The same for layer.0.up.weight as for layer.1.up.weight.
static uint64_t kind_of(const Statistic *s) {
    uint64_t kind = key_for(0, s->measure);
    for (const char *c = s->name; *c; c++)
        if (!isdigit((unsigned char)*c)) kind = checksum(kind, c, 1);
    return kind;
}

static double median_size(const Statistic *all, const long *kinds, long count, long kind) {
    SCOPED double *sizes = allocate(count, sizeof *sizes);
    long found = 0;
    for (long i = 0; i < count; i++)
        if (kinds[i] == kind && fabs(all[i].total) > 0) sizes[found++] = fabs(all[i].total / all[i].count);
    return median_of(sizes, found);
}

// Red above the median and blue below, and at full strength from a factor of 30. Zero is blue, and NaN is red.
static void draw_cell(Bytes *svg, double x, long y, double width, double value, double median) {
    double strength = value == 0 ? -1 : log(fabs(value) / median) / log(30);
    append_format(svg, "<rect x=\"%.1f\" y=\"%ld\" width=\"%.1f\" height=\"%d\" fill=\"%s\" opacity=\"%.2f\"/>", x, y,
                  width, ROW_HEIGHT - 1, strength < 0 ? "#1f6fe0" : "#e02b1f", fmin(1, fabs(strength)));
}

static void draw_stats(Place place, const Statistic *all, long count) {
    SCOPED Lookup names = {0}, measures = {0}, steps = {0}, kinds = {0};
    SCOPED long *kind = allocate(count, sizeof *kind);
    for (long i = 0; i < count; i++) {
        number_of(&steps, all[i].step);
        kind[i] = number_of(&kinds, kind_of(&all[i]));
    }
    SCOPED double *medians = allocate(kinds.count, sizeof *medians);
    for (long k = 0; k < kinds.count; k++) medians[k] = median_size(all, kind, count, k);

    SCOPED Bytes cells = {0};
    double width = (double)CELLS_WIDTH / steps.count;
    for (const Statistic *s = all; s < all + count; s++) {
        long known_names = names.count, known_measures = measures.count;
        long y = HEADER_HEIGHT + ROW_HEIGHT * number_of(&names, key_for(0, s->name));
        double x = NAMES_WIDTH + PANEL_WIDTH * number_of(&measures, key_for(0, s->measure));
        if (names.count > known_names) svg_label(&cells, NAMES_WIDTH - 8, y + 11, "end", s->name);
        if (measures.count > known_measures) svg_label(&cells, x, HEADER_HEIGHT - 8, "start", s->measure);

        double value = s->total / s->count;
        draw_cell(&cells, x + width * number_of(&steps, s->step), y, width, value, medians[kind[s - all]]);
        if (s->step == all[count - 1].step)
            svg_label(&cells, x + CELLS_WIDTH + 4, y + 11, "start", format("%.2g", value));
    }

    Bytes svg =
        begin_svg(NAMES_WIDTH + PANEL_WIDTH * MAX(3, measures.count), HEADER_HEIGHT + ROW_HEIGHT * (names.count + 1));
    svg_label(&svg, 16, 24, "start",
              format("Each strip runs from step %ld to step %ld, and ends with the latest value.", all->step,
                     all[count - 1].step));
    svg_label(&svg, 16, 44, "start",
              "Full red is 30 times the median of that tensor over all layers and steps. Full blue is a thirtieth of "
              "it, or zero.");
    append_format(&svg, "<g font-size=\"11\">%s</g>", cells.data);
    finish_svg(&svg, place);
}
