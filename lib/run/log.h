// log.csv, which has a row for each step, and loss.svg, which draws it. Both are the user's to edit: no weight
// depends on them.
#pragma once
#include "../formats/csv.h"
#include "../formats/svg.h"
#include "../formats/encodings.h"

static const char LOG_FILE[] = "log.csv", CURVES_FILE[] = "loss.svg";
static const char LOG_COLUMNS[] = "step,tokens,seconds,lr,train_loss,val_loss,val_bits_per_byte,grad_norm";
enum { LOG_COLUMN_COUNT = 8 };

// It has LOG_COLUMNS, in their order.
typedef struct {
    double step, tokens, seconds, lr, train_loss, val_loss, val_bits_per_byte, grad_norm; // NaN is an empty cell
} LogRow;

typedef struct {
    LogRow *rows; // by rising step, perhaps with gaps
    long count;
} Log;

static void append_row(Bytes *text, LogRow r) {
    append_format(text, "%.0f,%.0f,%.4f,%.6g,%.6f,", r.step, r.tokens, r.seconds, r.lr, r.train_loss);
    if (isnan(r.val_loss)) append_format(text, ",,%.6g\n", r.grad_norm);
    else append_format(text, "%.6f,%.6f,%.6g\n", r.val_loss, r.val_bits_per_byte, r.grad_norm);
}

static Bytes log_text(const Log *log) {
    Bytes text = {0};
    append_format(&text, "%s\n", LOG_COLUMNS);
    for (long i = 0; i < log->count; i++) append_row(&text, log->rows[i]);
    return text;
}

// The text of one of the run's tables; empty if it cannot be read.
static Bytes read_user_table(const char *path) {
    Bytes text = is_plain_file(path) && !access(path, R_OK) ? read_file(path, 1e11) : empty_text();
    text.size = strlen(text.data); // a power loss may have left zeros at its end
    clean_line_ends(&text);
    return text;
}

static bool has_column(const Csv *csv, const void *name) { return column_named(csv, name) >= 0; }

// NaN if it holds no number. A spreadsheet may have saved it with a decimal comma.
static double number_in(char *cell) {
    if (!cell) return NAN;
    char *comma = strchr(cell, ',');
    if (comma) *comma = '.';
    double number = parse_number(cell);
    return fabs(number) < 1e100 ? number : NAN;
}

// The rows that are whole and in order, up to `last_step`. Later ones were written after that step's save, and may be
// cut short.
static Log read_log(const char *path, long last_step) {
    Log log = {0};
    SCOPED Bytes text = read_user_table(path);
    Csv csv = find_header(&text, has_column, "train_loss");
    long places[LOG_COLUMN_COUNT], latest = 0;
    char *names = format("%s", LOG_COLUMNS);
    for (long i = 0; i < LOG_COLUMN_COUNT; i++) places[i] = column_named(&csv, strsep(&names, ","));

    while (read_row(&csv)) {
        double x[LOG_COLUMN_COUNT];
        for (long i = 0; i < LOG_COLUMN_COUNT; i++) x[i] = number_in(cell_at(&csv, places[i]));
        LogRow r;
        memcpy(&r, x, sizeof r);
        if (isnan(r.val_bits_per_byte)) r.val_loss = NAN;

        bool is_next = is_within(r.step, latest + 1, last_step) && r.step == floor(r.step);
        if (!is_next || isnan(r.tokens + r.seconds + r.lr + r.train_loss + r.grad_norm)) continue;
        PUSH(log.rows, log.count, r);
        latest = r.step;
    }
    free(csv.row.data);
    return log;
}

// The mean training loss of up to `count` of the latest steps.
static double recent_loss(const Log *log, long count) {
    double loss = 0;
    count = MIN(count, log->count);
    for (long i = log->count - count; i < log->count; i++) loss += log->rows[i].train_loss / count;
    return loss;
}

// The time at a step, at the pace of the last row up to it; 0 if there is none.
static double seconds_at(const Log *log, long step) {
    for (long i = log->count - 1; i >= 0; i--)
        if (log->rows[i].step <= step) return log->rows[i].seconds * step / log->rows[i].step;
    return 0;
}

// Each point of the training curve is the mean of some steps: of few at first, where it falls fast.
static void draw_log(Place place, const Log *log, const char *label) {
    SCOPED Point *points = allocate(2 * log->count, sizeof(Point));
    Curve curves[2] = {{points}, {points + log->count, .style = 1}};
    for (long i = 0, group; i < log->count; i += group) {
        group = MIN(MIN(1 + i / 4, divide_up(log->count, 200)), log->count - i);
        Point *mean = &curves[0].points[curves[0].count++];
        for (const LogRow *r = log->rows + i; r < log->rows + i + group; r++) {
            mean->x += r->step / group;
            mean->y += r->train_loss / group;
            if (!isnan(r->val_loss)) curves[1].points[curves[1].count++] = (Point){r->step, r->val_loss};
        }
    }

    const char *title = label ? format("%s: loss, nats a token", label) : "loss, nats a token";
    draw_chart(place, (Chart){0, "step", title, .squeezes_start = true}, curves, 2, WORDS("training", "held out"));
}
