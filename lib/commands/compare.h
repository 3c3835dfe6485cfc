// train compare RUN...: the groups as a table, as JSON and as curves.
#pragma once
#include "scaling.h"

static int characters_in(const char *text) {
    int count = 0;
    for (; *text; text++) count += !is_continuation_byte(*text);
    return count;
}

// ---- As a table -----------------------------------------------------------------------------------------------------

enum { COLUMNS = 10, LAST_LOSS_COLUMN = 5 };
typedef struct {
    const char *cells[COLUMNS];
} TableRow;

static const TableRow HEADS = {
    {"group", "seeds", "parameters", "loss", "sd", "last", "difference", "95% interval", "verdict", "tokens/s"}};

static const char *if_known(const char *pattern, double x) { return isfinite(x) ? format(pattern, x) : ""; }
static const char *plain_name(const Group *g) {
    return append_escaped(&(Bytes){0}, g->name.data, g->name.size, "|", "\\%c", "?");
}
static bool has_turned_up(const Group *g) { return fabs(g->last_loss - g->loss.mean) > 1e-9; }

static TableRow row_of(const Group *g) {
    Estimate d = g->difference;
    const char *interval = isnan(d.margin) ? "" : format("%+.4f to %+.4f", d.value - d.margin, d.value + d.margin);
    return (TableRow){{plain_name(g), format("%ld", g->count), format("%.0f", g->costs[PARAMETERS]),
                       format("%.4f", g->loss.mean), if_known("%.4f", g->loss.deviation),
                       if_known("%.4f", g->last_loss), if_known("%+.4f", d.value), interval, g->verdict,
                       if_known("%.0f", tokens_per_second(g))}};
}

// In Markdown; or as a numbered list, in a terminal that the table would not fit. The last loss shows where it differs.
static void print_table(const Group *groups, long count, bool with_last) {
    TableRow *table = allocate(count + 2, sizeof *table);
    table[0] = HEADS;
    for (long g = 0; g < count; g++) table[g + 2] = row_of(&groups[g]);
    int widths[COLUMNS] = {0}, total = 1;
    for (int c = 0; c < COLUMNS; c++) {
        if (c == LAST_LOSS_COLUMN && !with_last) continue;
        table[1].cells[c] = "---";
        for (long r = 0; r < count + 2; r++) widths[c] = MAX(widths[c], characters_in(table[r].cells[c]));
        total += widths[c] + 3;
    }

    bool as_list = is_within(terminal_width(stdout), 1, total - 1);
    for (long r = as_list ? 2 : 0; r < count + 2; r++) {
        Bytes line = {0};
        for (int c = 0; c < COLUMNS; c++) {
            const char *cell = table[r].cells[c];
            if (widths[c] && !as_list) printf("| %s%*s ", cell, widths[c] - characters_in(cell), "");
            if (widths[c] && c && *cell) add_to_list(&line, format("%s %s", HEADS.cells[c], cell));
        }
        if (as_list) say(stdout, "%ld.  %s: %s", r - 1, *table[r].cells, line.data);
        else puts("|");
    }
}

// A comparison is fair only in what its groups have equal.
static void print_costs(const Group *groups, long count) {
    Bytes equal = {0}, unequal = {0};
    for (int c = 0; c < COSTS; c++) {
        double least = INFINITY, most = 0;
        for (const Group *g = groups; g < groups + count; g++) {
            least = fmin(least, g->costs[c]);
            most = fmax(most, g->costs[c]);
        }

        const char *name = choice_at("parameters|tokens|FLOPs|seconds", c);
        if (most / least > (c == SECONDS ? 1.05 : 1.01))
            add_to_list(&unequal, format("%s (up to %.2fx)", name, most / least));
        else add_to_list(&equal, name);
    }
    say(stdout, "Equal: %s. Not equal: %s.", equal.size ? equal.data : "nothing",
        unequal.size ? unequal.data : "nothing");
}

// What a reader of the table must know about one group.
static void print_notes(const Group *g, const Group *first) {
    const char *name = plain_name(g);
    Estimate d = g->difference;
    if (has_turned_up(g))
        say(stdout, "- %s: a run's loss turned up before its end, so its loss and tokens are those of earlier weights.",
            name);
    if (g->is_at_edge) say(stdout, "- %s: it is best at the edge of the values tried; another may be better.", name);
    if (g == first) return;

    if (isnan(d.value))
        say(stdout, "- %s: it was scored on other held-out text than the first. Score both on one text with eval.",
            name);
    else if (g->count + first->count == 2) return;
    else if (!g->pairs)
        say(stdout, "- %s: its seeds do not pair with the first group's, so it is unpaired (Welch).", name);
    else if (g->pairs < MAX(g->count, first->count))
        say(stdout, "- %s: the difference uses only the seeds that both groups have (%ld).", name, g->pairs);
    if (g->pairs && d.value == 0 && !(d.margin > 0))
        say(stdout, "- %s: its losses are exactly the first group's, so what sets it apart has no effect here.", name);
    if (fabs(d.value) <= d.margin)
        say(stdout, "- %s: within noise. The smallest difference these seeds could have shown is %.2g.", name,
            d.margin);
}

static void print_groups(const Group *groups, long count, const char *unit, const char *best_over) {
    bool with_last = false;
    for (long g = 0; g < count; g++) with_last |= has_turned_up(&groups[g]);
    print_table(groups, count, with_last);

    say(stdout, "\nThe loss is on held-out text, in %s: the mean over seeds, with its standard deviation (sd).", unit);
    if (best_over)
        say(stdout, "The best %s was picked on these same seeds, so the losses look a little too good.", best_over);
    double difference = count == 2 && groups[0].count + groups[1].count == 2 ? groups[1].difference.value : 0;
    if (fabs(difference) > 0)
        say(stdout, "%s is the better model of this text, by %.4f. Whether its recipe is better takes several seeds.",
            plain_name(&groups[difference < 0]), fabs(difference));
    else if (count > 1) say(stdout, "The difference is from the first group, paired by seed; below zero is better.");
    if (count > 2)
        say(stdout, "The intervals allow for %ld comparisons: all hold together with 95%% confidence.", count - 1);
    if (count > 1) print_costs(groups, count);
    for (long g = 0; g < count; g++) print_notes(&groups[g], groups);
}

// ---- As CSV and JSON ------------------------------------------------------------------------------------------------

static const char FIGURES[] = "seeds|parameters|flops|seconds|loss|deviation|difference|margin|pairs|tokens_per_s";

static const char *number_or(const char *unknown, double x) { return isfinite(x) ? exact_number(x) : unknown; }

// `pattern` takes each figure's key, and its value.
static void print_figures(const Group *g, const char *pattern, const char *unknown) {
    double all[] = {g->count,     g->costs[PARAMETERS], g->costs[FLOPS],     g->costs[SECONDS],
                    g->loss.mean, g->loss.deviation,    g->difference.value, g->difference.margin,
                    g->pairs,     tokens_per_second(g)};
    for (long i = 0; i < COUNT(all); i++) printf(pattern, choice_at(FIGURES, i), number_or(unknown, all[i]));
}

static void print_groups_as_csv(const Group *groups, long count) {
    printf("group");
    print_figures(groups, ",%s%.0s", "");
    puts(",verdict");
    for (const Group *g = groups; g < groups + count; g++) {
        fputs(as_cell(g->name), stdout);
        print_figures(g, ",%.0s%s", "");
        printf(",%s\n", g->verdict);
    }
}

static void print_groups_as_json(const Group *groups, long count, const char *unit) {
    for (const Group *g = groups; g < groups + count; g++) {
        printf("%s{\"name\": %s, \"differs\": {%s}", g > groups ? ",\n " : "[", as_json(g->name.data), g->differs.data);
        print_figures(g, ", \"%s\": %s", "null");
        printf(", \"unit\": \"%s\", \"verdict\": \"%s\", \"runs\": [", unit, g->verdict);
        for (long i = 0; i < g->count; i++) {
            const Trial *t = g->trials[i];
            printf("%s{\"folder\": %s, \"seed\": %ld, \"loss\": %s, \"best_step\": %s, \"last_loss\": %s}",
                   i ? ", " : "", as_json(t->options.out), t->options.seed, exact_number(t->loss),
                   number_or("null", t->state.best_step < 0 ? NAN : t->state.best_step),
                   number_or("null", t->last_loss));
        }
        printf("]}");
    }
    puts("]");
}

// ---- As curves ------------------------------------------------------------------------------------------------------

// Each run is a faint curve. A group's bold one is their mean, as far as they were all evaluated at the same steps.
static long add_curves(Curve *curves, const Group *g, long style, bool by_seconds, bool in_bits) {
    Curve mean = {allocate(g->trials[0]->log.count, sizeof(Point)), MANY, style};
    for (long i = 0; i < g->count; i++) {
        Log log = g->trials[i]->log;
        Curve run = {allocate(log.count, sizeof(Point)), 0, style, true};
        for (long k = 0; k < log.count; k++) {
            LogRow r = log.rows[k];
            Point point = {by_seconds ? r.seconds : r.tokens, in_bits ? r.val_bits_per_byte : r.val_loss};
            if (!isnan(r.val_loss)) run.points[run.count++] = point;
        }
        curves[i] = run;
        mean.count = MIN(mean.count, run.count);
        for (long k = 0; k < mean.count; k++) {
            mean.points[k].x += run.points[k].x / g->count;
            mean.points[k].y += run.points[k].y / g->count;
        }
    }
    curves[g->count] = mean;
    return g->count + 1;
}

static void draw_groups(const char *path, const Group *groups, long count, long runs, const char *unit, bool in_bits) {
    long width = 2L * CHART_WIDTH;
    for (long g = 0; g < count; g++) width = MAX(width, 110 + 8L * characters_in(groups[g].name.data)); // the legend
    Bytes svg = begin_svg(width, CHART_HEIGHT + count * LEGEND_LINE + 8);
    Curve *curves = allocate(runs + count, sizeof *curves);
    for (long by_seconds = 0; by_seconds < 2; by_seconds++) {
        long used = 0;
        for (long g = 0; g < count; g++) used += add_curves(curves + used, &groups[g], g, by_seconds, in_bits);
        const char *x_name = by_seconds ? "seconds" : "tokens", *y_name = format("held-out loss, %s", unit);
        svg_chart(&svg, (Chart){by_seconds * CHART_WIDTH, x_name, y_name, true}, curves, used);
    }
    for (long g = 0; g < count; g++) svg_legend(&svg, g, groups[g].name.data);
    finish_svg(&svg, at_path(path));
}

// ---- The command ----------------------------------------------------------------------------------------------------

// Adds the run at `folder`, or if it is no run, those in it. Returns the new count.
static long add_trials(Trial **trials, long count, const char *folder) {
    struct dirent **entries;
    long found = 0, listed = has_file(folder, STATE_FILE) ? 0 : scandir(folder, &entries, is_visible, alphasort);
    for (long i = 0; i < listed; i++) {
        const char *inner = in_folder(folder, entries[i]->d_name);
        if (!has_file(inner, STATE_FILE)) continue;
        found++;
        count = add_trials(trials, count, inner);
    }
    if (found) return count;

    Trial trial = read_trial(folder);
    if (!holds_out(&trial.options)) notice("%s has no held-out loss (--split none), so it is left out", folder);
    else if (trial.state.final_tokens) PUSH(*trials, count, trial);
    else notice("%s is unfinished, so it is left out; to go on: %s resume %s", folder, program, quoted_path(folder));
    return count;
}

static void compare_command(const Options *o) {
    const char *flag = o->best_over ? format("--%s", o->best_over + strspn(o->best_over, "-")) : NULL;
    if (flag && !(find_option(flag) && find_option(flag)->commands & SAVED))
        fail_usage("--best-over needs an option of training, such as lr, not %s", o->best_over);
    if (o->csv && (o->json || o->scaling)) fail_usage("give --csv without --json and --scaling");
    if (o->svg) require_own_picture(o->svg);

    Trial *trials = NULL;
    long runs = 0;
    for (long i = 0; i < o->argument_count; i++) runs = add_trials(&trials, runs, o->arguments[i]);
    if (!runs) fail("there is no finished run to compare");

    bool in_bits = false; // a token of one tokenizer is not a token of another
    for (long i = 0; i < runs; i++) in_bits |= !same(trials[i].tokenizer, trials->tokenizer);
    const char *unit = in_bits ? "bits per byte" : "nats a token";
    for (Trial *t = trials; t < trials + runs; t++) {
        t->loss = in_bits ? t->state.final_bits_per_byte : t->state.final_loss;
        t->last_loss = t->state.last_loss ? t->loss / t->state.final_loss * t->state.last_loss : NAN;
        if (o->scaling && !same(t->state.scored, trials->state.scored))
            fail("%s and %s were scored on different text, so no law fits both", trials->options.out, t->options.out);
    }

    split_by_label_if_needed(trials, runs);
    Group *groups = allocate(runs, sizeof *groups);
    long count = form_groups(groups, trials, runs);
    if (flag) {
        for (long g = 0; g < count; g++) measure_group(&groups[g], groups, 1);
        count = keep_best(groups, count, flag);
    }
    for (Group *g = groups; g < groups + count; g++) {
        name_group(g, groups, count, flag, runs == 2 && count == 2);
        measure_group(g, groups, count - 1);
    }

    if (o->scaling) report_scaling(groups, count, unit, o);
    else if (o->csv) print_groups_as_csv(groups, count);
    else if (o->json) print_groups_as_json(groups, count, unit);
    else print_groups(groups, count, unit, flag);
    if (o->svg && !o->scaling) draw_groups(o->svg, groups, count, runs, unit, in_bits);
}
