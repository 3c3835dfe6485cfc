// train compare RUN...: groups the runs that differ only by seed, and measures each group against the first.
#pragma once
#include "../statistics.h"
#include "start.h"

// One thing that a run's result depends on: a switch, an option, or a checksum.
typedef struct {
    const char *name, *value;
    bool derived; // it follows from the other traits
} Trait;

typedef struct {
    Run run;
    Trait traits[COUNT(switches) + COUNT(all_options) + 8]; // up to one with no name
    double parameters, loss;                                // the loss is in the table's unit
} Trial;

typedef struct {
    Trial **trials;
    long count, pairs; // pairs is 0 if the difference is not paired
    char *name;
    Summary loss;
    Estimate difference;
    double tokens_per_s;
} Group;

static Trait trait_of(const Trial *trial, const char *name) {
    for (const Trait *t = trial->traits; t->name; t++)
        if (same(t->name, name)) return *t;
    return (Trait){name, "unset", true};
}

static bool agree_on(const Trial *a, const Trial *b, const char *name) {
    return same(trait_of(a, name).value, trait_of(b, name).value);
}

static bool agree(const Trial *a, const Trial *b) {
    for (const Trait *t = a->traits; t->name; t++)
        if (!agree_on(a, b, t->name)) return false;
    for (const Trait *t = b->traits; t->name; t++)
        if (!agree_on(a, b, t->name)) return false;
    return true;
}

static Trial read_trial(const char *folder) {
    TensorFile state = open_saved(folder, STATE_FILE);
    verify_checksum(&state);
    Trial trial = {.run = read_run_facts(&state, folder), .parameters = saved_number(&state, "parameters", 0, 1e18)};
    Trait *next = trial.traits;
    for (char *word = strtok(format("%s", saved_text(&state, "switches")), " "); word; word = strtok(NULL, " ")) {
        if (!strchr(word, '=') || next == trial.traits + COUNT(switches)) fail_damaged(&state, "bad switch %s", word);
        *next++ = (Trait){format("%.*s", (int)strcspn(word, "="), word), strchr(word, '=') + 1};
    }
    const Options *o = &trial.run.options;
    Run usual = trial.run; // with what would have been chosen for the options left out
    usual.options.ffn = 4 * o->width, usual.options.lr = 0, usual.options.eval_every = 0, usual.text.count = MANY;
    complete_recipe(&usual);
    EACH_OPTION (option) {
        const char *value = option_text(o, option), *word = format(" %s ", option->field);
        if (!(option->commands & SAVED) || !value || (o->minutes && same(option->field, "steps"))) continue;
        if (strstr(" seed label sample_every save_every field raw ", word)) continue; // the text shows the last two
        bool derived = strstr(" ffn lr eval_every ", word) && same(value, option_text(&usual.options, option));
        *next++ = (Trait){flag_of(option), value, derived};
    }
    if (trial.run.first_step) *next++ = (Trait){"extended-at", format("%ld", trial.run.first_step)};
    bool own_tokenizer = o->vocab || saved_number(&state, "vocab", 1, INFINITY) == 257;
    *next++ = (Trait){"tokenizer", format("%.8s", saved_text(&state, "tokenizer_checksum")), own_tokenizer};
    *next++ = (Trait){"text", format("%.8s", trial.run.text_checksum)};
    *next++ = (Trait){"model.h", format("%s", saved_text(&state, "model_version"))};
    close_tensors(&state);
    return trial;
}

static const char *label_of(const Trial *t) { return t->run.options.label ? t->run.options.label : "unset"; }

// A label is only a name, unless it is all that tells two runs apart: then it stands for an edit outside model.h.
static void split_by_label_if_needed(Trial *trials, long count) {
    bool needed = false;
    for (const Trial *a = trials; a < trials + count; a++)
        for (const Trial *b = trials; b < a; b++)
            needed |= a->run.options.seed == b->run.options.seed && !same(label_of(a), label_of(b)) && agree(a, b);
    for (Trial *trial = trials; needed && trial < trials + count; trial++) {
        Trait *end = trial->traits;
        while (end->name) end++;
        *end = (Trait){"--label", label_of(trial), true};
    }
}

static const Trial *with_seed(const Group *g, long seed) {
    for (long i = 0; i < g->count; i++)
        if (g->trials[i]->run.options.seed == seed) return g->trials[i];
    return NULL;
}

static long form_groups(Group *groups, Trial *trials, long count) {
    long group_count = 0;
    for (Trial *trial = trials; trial < trials + count; trial++) {
        Group *g = groups;
        while (g->count && !agree(g->trials[0], trial)) g++;
        if (!g->count) g->trials = allocate(count, sizeof(Trial *)), group_count++;
        const Trial *twin = with_seed(g, trial->run.options.seed);
        if (!twin) g->trials[g->count++] = trial;
        else
            notice("%s repeats seed %ld of %s, so it is left out", trial->run.options.out, trial->run.options.seed,
                   twin->run.options.out);
    }
    return group_count;
}

static bool worth_showing(const Group *groups, long count, const char *name) {
    bool varies = false, chosen = false;
    for (const Group *g = groups; g < groups + count; g++)
        varies |= !agree_on(g->trials[0], groups->trials[0], name), chosen |= !trait_of(g->trials[0], name).derived;
    return varies && chosen;
}

// The label, if its runs share one, and what sets the group apart.
static char *name_group(const Group *g, const Group *groups, long count) {
    Bytes name = {0};
    bool labelled = g->trials[0]->run.options.label;
    for (long i = 1; i < g->count; i++) labelled &= same(label_of(g->trials[i]), label_of(g->trials[0]));
    if (labelled) append_format(&name, "%s", label_of(g->trials[0]));
    for (const Trait *t = g->trials[0]->traits; t->name; t++)
        if (worth_showing(groups, count, t->name))
            append_format(&name, "%s%s=%s", name.size ? " " : "", t->name, t->value);
    return name.size ? name.data : format("%s", count > 1 ? "default" : g->trials[0]->run.options.out);
}

// From the median step. A row's time includes the evaluation of the row before, so those rows are left out.
static double tokens_per_second(const Group *g) {
    long steps = 0, count = 0;
    for (long i = 0; i < g->count; i++) steps += g->trials[i]->run.log.count;
    double *times = allocate(steps, sizeof *times);
    for (long i = 0; i < g->count; i++) {
        const Log *log = &g->trials[i]->run.log;
        for (long s = 1; s < log->count; s++)
            if (isnan(log->rows[s - 1].val_loss)) times[count++] = log->rows[s].seconds - log->rows[s - 1].seconds;
    }
    double median = median_of(times, count);
    free(times);
    return median > 0 ? (double)step_tokens(&g->trials[0]->run.options) / median : NAN;
}

// Runs with one seed share their batches and starting weights, so subtracting them takes out the luck that they share.
static void measure_group(Group *g, const Group *first) {
    double *losses = allocate(g->count, sizeof *losses), *differences = allocate(g->count, sizeof *differences);
    for (long i = 0; i < g->count; i++) {
        const Trial *partner = with_seed(first, g->trials[i]->run.options.seed);
        losses[i] = g->trials[i]->loss;
        if (partner && g != first) differences[g->pairs++] = losses[i] - partner->loss;
    }
    g->loss = summarise(losses, g->count), g->tokens_per_s = tokens_per_second(g);
    if (2 * g->pairs <= MIN(g->count, first->count)) g->pairs = 0; // pairing would waste half of the runs or more
    g->difference = g == first ? (Estimate){NAN, NAN}
                    : g->pairs ? estimate_mean(summarise(differences, g->pairs))
                               : estimate_difference(g->loss, first->loss);
    free(losses), free(differences);
}

static const char *verdict_of(const Group *g) {
    Estimate d = g->difference;
    if (isnan(d.value)) return "baseline";
    if (isnan(d.margin)) return "too few seeds to tell";
    return fabs(d.value) <= d.margin ? "within noise" : d.value < 0 ? "better" : "worse";
}

// Text that can neither steer a terminal nor break a Markdown table.
static char *table_text(const char *text) {
    Bytes shown = {0};
    for (long at = 0, size = (long)strlen(text), length; at < size; at += MAX(length, 1)) {
        uint32_t code = 0;
        length = read_utf8(text + at, size - at, &code);
        if (code == '|') append(&shown, "\\", 1);
        append_utf8(&shown, length <= 0 || code < ' ' || (code >= 0x7f && code < 0xa0) ? '?' : code);
    }
    return shown.data;
}

static int characters_in(const char *text) {
    int count = 0;
    for (; *text; text++) count += (*text & 0xc0) != 0x80;
    return count;
}

static void print_groups(const Group *groups, long count, const char *unit) {
    enum { COLUMNS = 9 };
    const char *(*cells)[COLUMNS] = allocate(count + 2, sizeof *cells);
    const char *heads[] = {"group",      "seeds",        "parameters", "loss",    "sd",
                           "difference", "95% interval", "verdict",    "tokens/s"};
    for (int c = 0; c < COLUMNS; c++) cells[0][c] = heads[c], cells[1][c] = "---";
    for (const Group *g = groups; g < groups + count; g++) {
        const char **cell = cells[g - groups + 2];
        Estimate d = g->difference;
        *cell++ = table_text(g->name), *cell++ = format("%ld", g->count);
        *cell++ = format("%.0f", g->trials[0]->parameters), *cell++ = format("%.4f", g->loss.mean);
        *cell++ = g->count > 1 ? format("%.4f", g->loss.deviation) : "";
        *cell++ = isnan(d.value) ? "" : format("%+.4f", d.value);
        *cell++ = isnan(d.margin) ? "" : format("%+.4f to %+.4f", d.value - d.margin, d.value + d.margin);
        *cell++ = verdict_of(g), *cell = isnan(g->tokens_per_s) ? "" : format("%.0f", g->tokens_per_s);
    }
    for (long r = 0; r < count + 2; r++)
        for (int c = 0; c < COLUMNS; c++) {
            int gap = 0;
            for (long other = 0; other < count + 2; other++)
                gap = MAX(gap, characters_in(cells[other][c]) - characters_in(cells[r][c]));
            printf("| %s%*s %s", cells[r][c], gap, "", c == COLUMNS - 1 ? "|\n" : "");
        }
    printf("\nThe loss is on held-out text, in %s: the mean over seeds, with its standard deviation (sd).\n", unit);
    if (count > 1) puts("The difference is from the first group, paired by seed; below zero is better.");
    for (const Group *g = groups + 1; g < groups + count; g++) {
        const char *name = cells[g - groups + 2][0];
        if (!g->pairs) printf("- %s: its seeds do not pair with the first group's, so it is unpaired (Welch).\n", name);
        else if (g->pairs < MAX(g->count, groups->count))
            printf("- %s: the difference uses only the seeds that both groups have (%ld).\n", name, g->pairs);
        if (same(verdict_of(g), "within noise"))
            printf("- %s: within noise. The smallest difference these seeds could have shown is %.2g.\n", name,
                   g->difference.margin);
    }
    free(cells);
}

static char *as_json(const char *text) {
    Bytes json = {0};
    append_json_string(&json, text, (long)strlen(text));
    return json.data;
}

static void print_json_number(const char *key, double x) {
    printf(", \"%s\": %s", key, isfinite(x) ? exact_number(x) : "null");
}

static void print_groups_as_json(const Group *groups, long count, const char *unit) {
    for (const Group *g = groups; g < groups + count; g++) {
        printf("%s{\"name\": %s, \"differs\": {", g == groups ? "[" : ",\n ", as_json(g->name));
        long shown = 0;
        for (const Trait *t = g->trials[0]->traits; t->name; t++)
            if (worth_showing(groups, count, t->name))
                printf("%s%s: %s", shown++ ? ", " : "", as_json(t->name), as_json(t->value));
        printf("}, \"unit\": \"%s\", \"verdict\": \"%s\"", unit, verdict_of(g));
        print_json_number("seeds", (double)g->count), print_json_number("parameters", g->trials[0]->parameters);
        print_json_number("loss", g->loss.mean), print_json_number("deviation", g->loss.deviation);
        print_json_number("difference", g->difference.value), print_json_number("margin", g->difference.margin);
        print_json_number("pairs", (double)g->pairs), print_json_number("tokens_per_s", g->tokens_per_s);
        for (long i = 0; i < g->count; i++)
            printf("%s{\"folder\": %s, \"seed\": %ld, \"loss\": %s}", i ? ", " : ", \"runs\": [",
                   as_json(g->trials[i]->run.options.out), g->trials[i]->run.options.seed,
                   exact_number(fmin(g->trials[i]->loss, 1e308)));
        printf("]}");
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
        for (const LogRow *r = log->rows; r && r < log->rows + log->count; r++)
            if (!isnan(r->val_loss) && !isnan(r->val_bits_per_byte))
                curves[i].points[curves[i].count++] =
                    (Point){by_seconds ? r->seconds : r->tokens, in_bits ? r->val_bits_per_byte : r->val_loss};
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
    for (long g = 0; g < count; g++) width = MAX(width, 110 + 8L * characters_in(groups[g].name)); // for the legend
    Bytes svg = begin_svg(width, CHART_HEIGHT + count * LEGEND_LINE + 8);
    Curve *curves = allocate(runs + count, sizeof *curves);
    for (long by_seconds = 0; by_seconds < 2; by_seconds++) {
        long used = 0;
        for (long g = 0; g < count; g++) used += add_curves(curves + used, &groups[g], g, by_seconds, in_bits);
        svg_chart(&svg, by_seconds * CHART_WIDTH, curves, used, by_seconds ? "seconds" : "tokens",
                  format("held-out loss, %s", unit));
    }
    for (long g = 0; g < count; g++) svg_legend(&svg, g, g, groups[g].name);
    finish_svg(&svg, path);
    free(curves);
}

// Warns of what makes losses unlike, and returns whether they must be compared in bits per byte.
static bool warn_of_mismatches(const Trial *trials, long count) {
    const char *text = NULL, *tokenizer = NULL, *amount = NULL, *first = trials->run.options.out;
    for (const Trial *t = trials + count - 1; t > trials; t--) {
        if (!agree_on(t, trials, "text")) text = t->run.options.out;
        if (!agree_on(t, trials, "tokenizer")) tokenizer = t->run.options.out;
        else if (!text && t->run.final.tokens != trials->run.final.tokens) amount = t->run.options.out;
    }
    if (text)
        notice("warning: %s and %s saw different text, so their losses do not measure the same thing", first, text);
    if (tokenizer)
        notice("warning: %s and %s have different tokenizers, so the comparison is in bits per byte", first, tokenizer);
    if (amount)
        notice("warning: %s and %s were scored on different parts of the held-out text, which the intervals do not "
               "allow for; with a --val short enough, every run scores all of it",
               first, amount);
    return tokenizer;
}

static void compare_command(const Options *o) {
    Trial *trials = allocate(o->argument_count, sizeof *trials);
    long runs = 0;
    for (long i = 0; i < o->argument_count; i++) {
        const char *folder = o->arguments[i];
        trials[runs] = read_trial(folder);
        if (trials[runs].run.final.tokens) runs++;
        else notice("%s is unfinished, so it is left out; to go on: %s resume %s", folder, program, quoted(folder));
    }
    if (!runs) fail("there is no finished run to compare");
    bool in_bits = warn_of_mismatches(trials, runs);
    const char *unit = in_bits ? "bits per byte" : "nats a token";
    for (Trial *t = trials; t < trials + runs; t++) t->loss = in_bits ? t->run.final.bits_per_byte : t->run.final.loss;

    split_by_label_if_needed(trials, runs);
    Group *groups = allocate(runs, sizeof *groups);
    long count = form_groups(groups, trials, runs);
    for (Group *g = groups; g < groups + count; g++) g->name = name_group(g, groups, count), measure_group(g, groups);
    (o->json ? print_groups_as_json : print_groups)(groups, count, unit);
    if (o->svg) draw_groups(o->svg, groups, count, runs, unit, in_bits);
}
