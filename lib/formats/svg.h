// SVG pictures that read on light and dark pages: the frame, escaped text, and line charts.
#pragma once
#include "../base/files.h"
#include "../base/utf8.h"

// Text stays text: markup is escaped, and what XML forbids becomes U+FFFD.
static char *svg_text(Bytes *svg, const char *text, long size) {
    return append_escaped(svg, text, size, "<>&\"'", "&#%u;", "\uFFFD");
}

// `anchor` is start, middle or end.
static void svg_label(Bytes *svg, double x, double y, const char *anchor, const char *text) {
    append_format(svg, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
    svg_text(svg, text, strlen(text));
    append_format(svg, "</text>\n");
}

static Bytes begin_svg(long width, long height) {
    Bytes svg = {0};
    append_format(&svg,
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %ld %ld\" "
                  "width=\"%ld\" height=\"%ld\" font-family=\"sans-serif\" font-size=\"13\">\n"
                  "<style>.page{fill:#fff}text{fill:#222}@media(prefers-color-scheme:dark){.page{fill:#0d1117}"
                  "text{fill:#ddd}}</style>\n<rect class=\"page\" width=\"100%%\" height=\"100%%\"/>\n",
                  width, height, width, height);
    return svg;
}

static void require_own_picture(const char *path) {
    require_replaceable(path, "<svg", "<style>.page{fill:#fff}", "no picture of ours");
}

static void finish_svg(Bytes *svg, Place place) {
    write_text(place, append_format(svg, "</svg>\n"));
    free(svg->data);
}

typedef struct {
    double x, y;
} Point;

typedef struct {
    Point *points;
    long count, style; // curves of one style look alike
    bool faint;
} Curve;

enum { CHART_WIDTH = 480, CHART_HEIGHT = 340, LEGEND_LINE = 20 };

// Colours that stay apart for colour-blind readers; past six, dashes tell styles apart too.
static void svg_stroke(Bytes *svg, long style, bool faint) {
    const char *colour = WORDS("#2a7fd4", "#e8710a", "#12a37f", "#cc5fa8", "#b39500", "#888888")[style % 6];
    append_format(svg,
                  " stroke=\"%s\" stroke-dasharray=\"%s\" stroke-width=\"%d\" opacity=\"%s\""
                  " fill=\"none\" stroke-linecap=\"round\" stroke-linejoin=\"round\"/>\n",
                  colour, WORDS("none", "7 4", "2 4")[style / 6 % 3], faint ? 1 : 2, faint ? "0.35" : "1");
}

static void svg_legend(Bytes *svg, long style, const char *name) {
    long y = CHART_HEIGHT + 10 + style * LEGEND_LINE;
    append_format(svg, "<path d=\"M60 %ldh28\"", y);
    svg_stroke(svg, style, false);
    svg_label(svg, 96, y + 4, "start", name);
}

// A step of 1, 2 or 5 times a power of ten that cuts `span` into at most eight.
static double tick_step(double span) {
    double rough = fmax(span, 1e-6) / 8, power = pow(10, floor(log10(rough)));
    if (rough > 5 * power) return 10 * power;
    if (rough > 2 * power) return 5 * power;
    return rough > power ? 2 * power : power;
}

typedef struct {
    long left;
    const char *x_name, *y_name;
    bool squeezes_start; // a loss falls far at first. That goes into a thin band at the top, and the rest gets the
                         // height.
} Chart;

// The y axis runs from `low` up to `high`, and then in its band on to `top`.
typedef struct {
    double right, low, high, top, y_step;
} Axes;

static Axes fit_axes(const Curve *curves, long count, bool squeezes_start) {
    Axes axes = {1e-6, INFINITY, -INFINITY, -INFINITY};
    for (const Curve *c = curves; c < curves + count; c++)
        for (const Point *p = c->points, *end = p + c->count; p < end; p++) {
            axes.right = fmax(axes.right, p->x);
            axes.low = fmin(axes.low, p->y);
            axes.top = fmax(axes.top, p->y);
            if (!squeezes_start || p->x >= end[-1].x / 6) axes.high = fmax(axes.high, p->y);
        }
    if (axes.low > axes.high) axes.low = axes.high = 0;

    axes.y_step = tick_step(fmax(axes.high - axes.low, 0.01 * fabs(axes.high)));
    axes.low = floor(axes.low / axes.y_step) * axes.y_step;
    axes.high = (floor(axes.high / axes.y_step) + 1) * axes.y_step;
    return axes;
}

// How far down the plot a value lies, from 0 to 1.
static double depth_of(Axes axes, double y) {
    double band = axes.top > axes.high ? 0.18 : 0;
    if (y > axes.high && band) return band * (axes.top - y) / (axes.top - axes.high);
    return band + (1 - band) * (axes.high - y) / (axes.high - axes.low);
}

static void svg_chart(Bytes *svg, Chart chart, const Curve *curves, long count) {
    Axes axes = fit_axes(curves, count, chart.squeezes_start);
    double x0 = chart.left + 60, y0 = 32, width = CHART_WIDTH - 84, height = CHART_HEIGHT - 84;
    double x_step = tick_step(axes.right);
    for (long i = 0; i * x_step <= axes.right * 1.001; i++) {
        double value = i * x_step, x = x0 + value / axes.right * width;
        append_format(svg, "<path d=\"M%.1f %gv%g\" stroke=\"#888\" opacity=\"0.25\"/>", x, y0, height);
        svg_label(svg, x, y0 + height + 18, "middle", describe_count(value, 6));
    }
    for (long i = 0; i <= lround((axes.high - axes.low) / axes.y_step); i++) {
        double value = axes.low + i * axes.y_step, y = y0 + depth_of(axes, value) * height;
        append_format(svg, "<path d=\"M%g %.1fh%g\" stroke=\"#888\" opacity=\"0.25\"/>", x0, y, width);
        svg_label(svg, x0 - 8, y + 4, "end", describe_count(value, 6));
    }
    if (axes.top > axes.high) {
        double band = depth_of(axes, axes.high) * height;
        append_format(svg, "<path d=\"M%g %gh%gv%.1fh%gz\" fill=\"#888\" opacity=\"0.12\"/>", x0, y0, width, band,
                      -width);
        svg_label(svg, x0 - 8, y0 + 4, "end", describe_count(axes.top, 3));
        svg_label(svg, x0 + width - 4, y0 + 14, "end", "squeezed");
    }
    svg_label(svg, x0 + width / 2, y0 + height + 38, "middle", chart.x_name);
    svg_label(svg, x0, y0 - 12, "start", chart.y_name);

    for (const Curve *c = curves; c < curves + count; c++) {
        if (!c->count) continue;
        for (long i = 0; i < c->count; i++)
            append_format(svg, "%s%.1f %.1f", i ? "L" : "<path d=\"M", x0 + c->points[i].x / axes.right * width,
                          y0 + depth_of(axes, c->points[i].y) * height);
        append_format(svg, "%s\"", c->count == 1 ? "m-3 -3h6v6h-6z" : ""); // a lone point is a square
        svg_stroke(svg, c->style, c->faint);
    }
}

// A picture of one chart, with a legend for its two styles.
static void draw_chart(Place place, Chart chart, const Curve *curves, long count, const char **names) {
    Bytes svg = begin_svg(CHART_WIDTH, CHART_HEIGHT + 2 * LEGEND_LINE + 8);
    svg_chart(&svg, chart, curves, count);
    for (long style = 0; style < 2; style++) svg_legend(&svg, style, names[style]);
    finish_svg(&svg, place);
}
