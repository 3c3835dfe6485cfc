// train compare RUN...: the groups as a table, as JSON and as curves.
#pragma once
#include "scaling.h"

static const char *verdict_of(const Group *g) {
    Estimate d = g->difference;
    if (isnan(d.value)) return "baseline";
    if (isnan(d.margin)) return "too few seeds to tell";
    if (fabs(d.value) <= d.margin) return "within noise";
    return d.value < 0 ? "better" : "worse";
}

// In UTF-8, every byte but those of the form 10xxxxxx starts one.
static int characters_in(const char *text) {
    int count = 0;
    for (; *text; text++)
        if ((*text & 0xc0) != 0x80) count++;
    return count;
}

static const char HEADS[] = "group|seeds|parameters|loss|sd|difference|95% interval|verdict|tokens/s";
enum { NAME_COLUMN = 0, VERDICT_COLUMN = 7, COLUMNS = 9 };
enum { HEAD_ROW, RULE_ROW, FIRST_GROUP_ROW };
typedef struct {
    const char *cells[COLUMNS];
} TableRow;

static const char *if_known(const char *pattern, double x) { return isnan(x) ? "" : format(pattern, x); }

static TableRow row_of(const Group *g) {
    Estimate d = g->difference;
    const char *interval = isnan(d.margin) ? "" : format("%+.4f to %+.4f", d.value - d.margin, d.value + d.margin);
    return (TableRow){{append_escaped(&(Bytes){0}, g->name.data, g->name.size, "|", "\\%c", "?"),
                       format("%ld", g->count), format("%.0f", g->costs[PARAMETERS]), format("%.4f", g->loss.mean),
                       if_known("%.4f", g->loss.deviation), if_known("%+.4f", d.value), interval, verdict_of(g),
                       if_known("%.0f", g->tokens_per_s)}};
}

// For a terminal that the whole table would not fit: the names and verdicts are listed above it, by number.
static void print_narrow_table(const TableRow *table, long count, const int *widths) {
    for (long r = FIRST_GROUP_ROW; r < count; r++)
        say(stdout, "%ld. %s: %s", r - 1, table[r].cells[NAME_COLUMN], table[r].cells[VERDICT_COLUMN]);
    puts("");

    for (long r = 0; r < count; r++) {
        if (r == RULE_ROW) continue;
        printf("%-3s", r == HEAD_ROW ? "" : format("%ld.", r - 1));
        for (int c = 0; c < COLUMNS; c++)
            if (c != NAME_COLUMN && c != VERDICT_COLUMN)
                printf("%s%*s", c > 1 ? "  " : " ", widths[c], table[r].cells[c]);
        puts("");
    }
}

// In Markdown.
static void print_table(const TableRow *table, long count) {
    int widths[COLUMNS] = {0}, total = 1;
    for (int c = 0; c < COLUMNS; c++) {
        for (long r = 0; r < count; r++) widths[c] = MAX(widths[c], characters_in(table[r].cells[c]));
        total += widths[c] + 3;
    }
    if (terminal_width(stdout) && total > terminal_width(stdout)) {
        print_narrow_table(table, count, widths);
        return;
    }

    for (const TableRow *r = table; r < table + count; r++) {
        for (int c = 0; c < COLUMNS; c++) printf("| %s%*s ", r->cells[c], widths[c] - characters_in(r->cells[c]), "");
        puts("|");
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

// A group's numbers in CSV and JSON.
static const char FIGURES[] = "seeds|parameters|flops|seconds|loss|deviation|difference|margin|pairs|tokens_per_s";

static const char *figure_of(const Group *g, long place, const char *unknown) {
    double all[] = {g->count,          g->costs[PARAMETERS], g->costs[FLOPS],      g->costs[SECONDS], g->loss.mean,
                    g->loss.deviation, g->difference.value,  g->difference.margin, g->pairs,          g->tokens_per_s};
    return isfinite(all[place]) ? exact_number(all[place]) : unknown;
}

static void print_groups_as_csv(const Group *groups, long count) {
    Bytes csv = {0};
    for (long i = 0; choice_at(FIGURES, i); i++) append_format(&csv, "%s,%s", i ? "" : "group", choice_at(FIGURES, i));
    append_format(&csv, ",verdict\n");
    for (const Group *g = groups; g < groups + count; g++) {
        append_cell(&csv, bytes_of(append_escaped(&(Bytes){0}, g->name.data, g->name.size, "", "", "?")));
        for (long i = 0; choice_at(FIGURES, i); i++) append_format(&csv, ",%s", figure_of(g, i, ""));
        append_format(&csv, ",%s\n", verdict_of(g));
    }
    fputs(csv.data, stdout);
}

static void print_groups(const Group *groups, long count, const char *unit) {
    TableRow *table = allocate(FIRST_GROUP_ROW + count, sizeof *table);
    for (int c = 0; c < COLUMNS; c++) {
        table[HEAD_ROW].cells[c] = choice_at(HEADS, c);
        table[RULE_ROW].cells[c] = "---";
    }
    for (long g = 0; g < count; g++) table[FIRST_GROUP_ROW + g] = row_of(&groups[g]);
    print_table(table, FIRST_GROUP_ROW + count);

    say(stdout, "\nThe loss is on held-out text, in %s: the mean over seeds, with its standard deviation (sd).", unit);
    if (count == 1) return;

    say(stdout, "The difference is from the first group, paired by seed; below zero is better.");
    print_costs(groups, count);
    for (const Group *g = groups + 1; g < groups + count; g++) {
        const char *name = table[FIRST_GROUP_ROW + g - groups].cells[NAME_COLUMN];
        if (!g->pairs)
            say(stdout, "- %s: its seeds do not pair with the first group's, so it is unpaired (Welch).", name);
        else if (g->pairs < MAX(g->count, groups->count))
            say(stdout, "- %s: the difference uses only the seeds that both groups have (%ld).", name, g->pairs);
        double margin = g->difference.margin;
        if (g->pairs && g->difference.value == 0 && !(margin > 0))
            say(stdout, "- %s: its losses are exactly the first group's, so what sets it apart has no effect here.",
                name);
        if (fabs(g->difference.value) <= margin)
            say(stdout, "- %s: within noise. The smallest difference these seeds could have shown is %.2g.", name,
                margin);
    }
}

static void print_groups_as_json(const Group *groups, long count, const char *unit) {
    for (const Group *g = groups; g < groups + count; g++) {
        printf("%s{\"name\": %s, \"differs\": {%s}", g > groups ? ",\n " : "[", as_json(g->name.data), g->differs.data);
        for (long i = 0; choice_at(FIGURES, i); i++)
            printf(", \"%s\": %s", choice_at(FIGURES, i), figure_of(g, i, "null"));
        printf(", \"unit\": \"%s\", \"verdict\": \"%s\", \"runs\": [", unit, verdict_of(g));
        for (Trial **t = g->trials; t < g->trials + g->count; t++)
            printf("{\"folder\": %s, \"seed\": %ld, \"loss\": %s}%s", as_json((*t)->folder), (*t)->seed,
                   exact_number((*t)->loss), t + 1 < g->trials + g->count ? ", " : "]}");
    }
    puts("]");
}

// Each run is a faint curve. A group's bold one is their mean, as far as they were all evaluated at the same steps.
static long add_curves(Curve *curves, const Group *g, long style, bool by_seconds, bool in_bits) {
    Curve *mean = &curves[g->count];
    *mean = (Curve){allocate(g->trials[0]->run.log.count, sizeof(Point)), MANY, style};
    for (long i = 0; i < g->count; i++) {
        const Log *log = &g->trials[i]->run.log;
        curves[i] = (Curve){allocate(log->count, sizeof(Point)), 0, style, true};
        for (const LogRow *r = log->rows; r && r < log->rows + log->count; r++) {
            Point point = {by_seconds ? r->seconds : r->tokens, in_bits ? r->val_bits_per_byte : r->val_loss};
            if (!isnan(r->val_loss)) curves[i].points[curves[i].count++] = point;
        }
        mean->count = MIN(mean->count, curves[i].count);
        for (long k = 0; k < mean->count; k++) {
            mean->points[k].x += curves[i].points[k].x / (double)g->count;
            mean->points[k].y += curves[i].points[k].y / (double)g->count;
        }
    }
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
    for (long g = 0; g < count; g++) svg_legend(&svg, g, g, groups[g].name.data);
    finish_svg(&svg, at_path(path));
}

static double bytes_scored(Score s) { return s.loss * (double)s.tokens / s.bits_per_byte / log(2); }

// Warns of whatever keeps the runs' losses from being comparable. Returns whether they must be in bits per byte.
static bool warn_of_mismatches(const Trial *trials, long count) {
    const char *text = NULL, *tokenizer = NULL, *amount = NULL, *first = trials->folder;
    for (const Trial *t = trials + count - 1; t > trials; t--) {
        if (!same(trait_of(t, "text").value, trait_of(trials, "text").value)) text = t->folder;
        if (!same(t->tokenizer, trials->tokenizer)) tokenizer = t->folder;

        // A text's first token is not scored, and with another tokenizer it has another size.
        Score a = trials->run.final, b = t->run.final;
        bool differ = tokenizer == t->folder ? fabs(bytes_scored(a) - bytes_scored(b)) > 64 : a.tokens != b.tokens;
        if (differ && !text) amount = t->folder;
    }
    if (text) notice("warning: %s and %s saw different text, so their losses measure different things", first, text);
    if (tokenizer) notice("warning: %s and %s have different tokenizers; comparing bits per byte", first, tokenizer);
    if (amount) notice("warning: %s and %s scored different parts of the held-out text; shorten --val", first, amount);
    return tokenizer;
}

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
    if (!holds_out(&trial.run)) notice("%s has no held-out loss (--split none), so it is left out", folder);
    else if (trial.run.final.tokens) PUSH(*trials, count, trial);
    else notice("%s is unfinished, so it is left out; to go on: %s resume %s", folder, program, quoted(folder));
    return count;
}

static void notice_mixed_shapes(const Group *g) {
    const Trial *first = g->trials[0];
    for (Trial **t = g->trials; t < g->trials + g->count; t++) {
        if (!first_difference(&first->run.options.shape, &(*t)->run.options.shape, all_options)) continue;
        if (first->run.fitted)
            notice("%s and %s are one group, though auto gave them different shapes", first->folder, (*t)->folder);
        return;
    }
}

static void compare_command(const Options *o) {
    const char *flag = o->best_over ? format("--%s", o->best_over + strspn(o->best_over, "-")) : NULL;
    if (flag && !(find_option(flag) && find_option(flag)->commands & SAVED))
        fail_usage("--best-over needs an option of training, such as lr, not %s", o->best_over);
    if (o->csv && (o->json || o->scaling)) fail_usage("give --csv without --json and --scaling");
    if (o->svg) require_replaceable(o->svg, "", "<svg", "no SVG");

    Trial *trials = NULL;
    long runs = 0;
    for (long i = 0; i < o->argument_count; i++) runs = add_trials(&trials, runs, o->arguments[i]);
    if (!runs) fail("there is no finished run to compare");
    bool in_bits = warn_of_mismatches(trials, runs);
    const char *unit = in_bits ? "bits per byte" : "nats a token";
    for (Trial *t = trials; t < trials + runs; t++) t->loss = in_bits ? t->run.final.bits_per_byte : t->run.final.loss;

    split_by_label_if_needed(trials, runs);
    Group *groups = allocate(runs, sizeof *groups);
    long count = form_groups(groups, trials, runs);
    if (flag) {
        for (long g = 0; g < count; g++) measure_group(&groups[g], groups);
        count = keep_best(groups, count, flag);
    }
    for (Group *g = groups; g < groups + count; g++) {
        name_group(g, groups, count, flag);
        measure_group(g, groups);
        notice_mixed_shapes(g);
    }

    if (o->scaling) report_scaling(groups, count, unit, o);
    else if (o->csv) print_groups_as_csv(groups, count);
    else if (o->json) print_groups_as_json(groups, count, unit);
    else print_groups(groups, count, unit);
    if (o->svg && !o->scaling) draw_groups(o->svg, groups, count, runs, unit, in_bits);
}
