// log.csv, which has a row for each step, and loss.svg, which draws it.
#pragma once
#include "../formats/svg.h"

static const char LOG_FILE[] = "log.csv", CURVES_FILE[] = "loss.svg";
static const char LOG_HEADER[] = "step,tokens,seconds,lr,train_loss,val_loss,val_bits_per_byte,grad_norm";

typedef struct {
    double step, tokens, seconds, lr, train_loss, val_loss, val_bits_per_byte, grad_norm; // val cells may be NaN: empty
} LogRow;

typedef struct {
    LogRow *rows;
    long count;
} Log;

static void add_row(Log *log, LogRow entry) {
    log->rows = grow_array(log->rows, log->count, sizeof entry);
    log->rows[log->count++] = entry;
}

static void append_row(Bytes *text, LogRow r) {
    append_format(text, "%.0f,%.0f,%.4f,%.6g,%.6f,", r.step, r.tokens, r.seconds, r.lr, r.train_loss);
    if (isnan(r.val_loss)) append_format(text, ",,%.6g\n", r.grad_norm);
    else append_format(text, "%.6f,%.6f,%.6g\n", r.val_loss, r.val_bits_per_byte, r.grad_norm);
}

// The rows up to `last_step`, which were synced before that step was saved. Later ones may be cut short, or garbage.
static Log read_log(const char *path, long last_step) {
    Bytes text = read_file(path, (long)1e11);
    Log log = {0};
    const char *next = text.data + (starts_with(text.data, "\xef\xbb\xbf") ? 3 : 0); // as a spreadsheet saves it
    if (!starts_with(next, LOG_HEADER)) fail("%s is damaged: its first line is not %s", path, LOG_HEADER);
    for (next += strlen(LOG_HEADER); log.count < last_step;) {
        double cells[8];
        for (int i = 0; i < 8; i++) {
            long gap = i ? *next == ',' : (long)strspn(next, "\r\n");
            char *end = (char *)(next += gap);
            bool empty = (i == 5 || i == 6) && *next == ',';
            cells[i] = empty ? NAN : strtod(next, &end);
            if (!gap || (!empty && (end == next || !(fabs(cells[i]) < 1e100))) || cells[0] != (double)log.count + 1)
                fail("%s is damaged: the row of step %ld is missing or unreadable", path, log.count + 1);
            next = end;
        }
        add_row(&log, (LogRow){cells[0], cells[1], cells[2], cells[3], cells[4], cells[5], cells[6], cells[7]});
    }
    free(text.data);
    return log;
}

static void draw_log(const char *path, const Log *log, const char *label) {
    long group = MAX(1, divide_up(log->count, 200)); // steps averaged into one point of the training curve
    Point means[201] = {0};
    Curve curves[2] = {{means, divide_up(log->count, group)}, {allocate(log->count, sizeof(Point)), .style = 1}};
    for (long i = 0; i < log->count; i++) {
        const LogRow *r = &log->rows[i];
        means[i / group].x = r->step;
        means[i / group].y += (r->train_loss - means[i / group].y) / (double)(i % group + 1);
        if (!isnan(r->val_loss)) curves[1].points[curves[1].count++] = (Point){r->step, r->val_loss};
    }
    Bytes svg = begin_svg(CHART_WIDTH, CHART_HEIGHT + 2 * LEGEND_LINE + 8);
    svg_chart(&svg, 0, curves, 2, "step", format("%s%sloss, nats a token", label ? label : "", label ? ": " : ""));
    svg_legend(&svg, 0, 0, "training");
    svg_legend(&svg, 1, 1, "held out");
    finish_svg(&svg, path);
    free(curves[1].points);
}
