// --stats: the size of every tensor, of its gradient and its update, and of each layer's output, in the step before
// each evaluation. They go to stats.csv, and stats.svg draws them. No weight depends on any of this.
#pragma once
#include "run.h"
#include "stats_picture.h"

static const char STATS_FILE[] = "stats.csv", STATS_PICTURE[] = "stats.svg";

static struct {
    Statistic *rows;            // of stats.csv
    long count, written, drawn; // of the rows: all, and those that this process has put in each file
    Model before;               // the weights before the latest update that was recorded
} stats;

// Before a step: turns RECORD on if an evaluation may follow. By the clock, that is any step near the end.
static void prepare_stats(const Run *run) {
    const Learner *l = &run->learner;
    const Options *o = &l->options;
    if (!o->stats) return;
    double seconds = working_seconds() - run->clock_start, left = 60 * o->minutes - run->closing_seconds - seconds;
    bool may_end = o->minutes && (l->step == l->first_step || left < 0.5 + 4 * seconds / l->step);
    recording = may_end || l->step + 1 == o->steps || (l->step + 1) % o->eval_every == 0;
    recorded_count = 0;
}

// A table's gradient is kept by token. This adds it up by row, in `whole`.
static Matrix whole_gradient(const Tensor *t, Matrix whole) {
    if (!t->lookups) return t->gradient;
    clear(whole);
    for (long token = 0; token < t->lookups->gradients.rows; token++) {
        long number = t->lookups->rows[token];
        if (number >= 0) add_scaled(row(whole, number), 1, row(t->lookups->gradients, token), whole.columns);
    }
    return whole;
}

// Between backward and the update.
static void record_step(const Learner *learner) {
    if (!recording) return;
    TEMPORARY_STRINGS;
    const Model *m = &learner->lm.model;
    for (long l = 0; l < m->shape.layers; l++)
        RECORD(format("layer.%ld", l), "activation_rms", rms(learner->pass.layers[l + 1].x));

    Model *before = &stats.before;
    if (!before->arena) *before = new_model(new_arena(), m->shape, false);
    for (long i = 0; i < m->tensor_count; i++) {
        const Tensor *t = &m->tensors[i];
        RECORD(t->name, "gradient_rms", rms(whole_gradient(t, before->tensors[i].value)));
        copy(before->tensors[i].value, t->value);
    }
}

static void record_weights(const Model *m) {
    for (long i = 0; i < m->tensor_count; i++) {
        const Tensor *t = &m->tensors[i];
        add_to_record(t->name, "weight_rms", rms(t->value));
        if (!recording) continue;

        Matrix change = stats.before.tensors[i].value;
        for (long r = 0; r < change.rows; r++) add_scaled(row(change, r), -1, row(t->value, r), change.columns);
        add_to_record(t->name, "update_rms", rms(change));
    }
    recording = false;
}

// A name is quoted only if it needs to be.
static const char *name_as_cell(const char *name) {
    return isalnum((unsigned char)*name) && !strpbrk(name, ",\"\n") ? name : as_cell(bytes_of(name));
}

// At an evaluation: adds the step's numbers to stats.csv. The picture has them all, so it would take quadratic time to
// draw it each time: it waits for a tenth more, or for the run's end.
static void save_stats(const Run *run) {
    if (!run->learner.options.stats) return;
    TEMPORARY_STRINGS;
    record_weights(&run->learner.lm.model);
    for (long i = 0; i < recorded_count; i++) {
        recorded[i].step = run->learner.step;
        PUSH(stats.rows, stats.count, recorded[i]);
    }
    recorded_count = 0;
    if (!is_open(&run->folder)) return;

    SCOPED Bytes csv = copy_bytes(bytes_of(stats.written ? "" : "step,name,measure,value\n"));
    for (long i = stats.written; i < stats.count; i++) {
        Statistic s = stats.rows[i];
        append_format(&csv, "%ld,%s,%s,%.6g\n", s.step, name_as_cell(s.name), name_as_cell(s.measure),
                      s.total / s.count);
    }
    Place place = place_in(&run->folder, STATS_FILE);
    if (stats.written) append_to_file(place, csv, true);
    else write_text(place, csv.data);
    stats.written = stats.count;

    if (stats.count < 1.1 * stats.drawn && progress(run) < 1) return;
    draw_stats(place_in(&run->folder, STATS_PICTURE), stats.rows, stats.count);
    stats.drawn = stats.count;
}

// For a resume. Rows from after the last save will be made again, and so will those of an evaluation at step 0.
static void read_stats(const Learner *l) {
    if (!l->options.stats || !l->step) return;
    SCOPED Bytes text = read_user_table(in_folder(l->options.out, STATS_FILE));
    Csv csv = find_header(&text, has_column, "measure");
    long step = column_named(&csv, "step"), name = column_named(&csv, "name");
    long measure = column_named(&csv, "measure"), value = column_named(&csv, "value");
    while (read_row(&csv)) {
        Statistic s = {cell_at(&csv, name), cell_at(&csv, measure), number_in(cell_at(&csv, value)), 1};
        double number = number_in(cell_at(&csv, step));
        if (!is_within(number, 0, l->step) || !s.name || !s.measure) continue;
        s.step = number;
        PUSH(stats.rows, stats.count, s);
        csv.row = (Bytes){0}; // the names stay in it
    }
}
