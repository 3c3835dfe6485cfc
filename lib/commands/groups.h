// Groups the runs that differ only by seed, and measures each group against the first.
#pragma once
#include "../base/statistics.h"
#include "../run/learner.h"
#include "../run/presets.h"
#include "../run/state.h"

// One thing that a run's result depends on: a switch, an option, or a checksum.
typedef struct {
    const char *name, *value;
    bool derived; // it follows from the other traits
} Trait;

enum { PARAMETERS, TOKENS, FLOPS, SECONDS, COSTS };

typedef struct {
    Options options; // their `out` is the run's folder
    State state;
    Log log;
    const char *label, *tokenizer;
    Trait traits[MOST_SWITCHES + COUNT(all_options) + 8]; // the list ends at one with no name
    uint64_t kind;                                        // the sum of the traits' checksums; a group's runs share it
    double costs[COSTS];                                  // the tokens count up to the weights that were kept
    double loss, last_loss;                               // of those weights and of the last, in the table's unit
} Trial;

typedef struct {
    Trial **trials;
    long count, pairs;   // pairs is 0 if the difference is not paired
    Bytes name, differs; // what sets it apart, as text and as the members of a JSON object
    Summary loss;
    Estimate difference;
    const char *verdict;
    bool is_at_edge;                // with --best-over: its best value is the least or the most that was tried
    double last_loss, costs[COSTS]; // these are means
} Group;

static Trait trait_of(const Group *g, const char *name) {
    for (const Trait *t = g->trials[0]->traits; t->name; t++)
        if (same(t->name, name)) return *t;
    return (Trait){name, "unset", true};
}

static uint64_t trait_checksum(const Trait *t) { return key_for(key_for(0, t->name), t->value); }

static Trial read_trial(const char *folder) {
    CLOSING TensorFile file = open_saved(folder, STATE_FILE);
    Past past = read_run(&file, folder);
    const Options *o = &past.options;
    const State *s = &past.state;
    double batch = step_tokens(o), tokens = batch * (s->best_step < 0 ? s->step : MAX(1, s->best_step));
    Trial trial = {*o,
                   *s,
                   past.log,
                   o->label ? o->label : "",
                   format("%.8s", saved_text(&file, "tokenizer_checksum")),
                   .costs = {s->parameters, tokens, s->flops_per_token * batch * s->step, s->seconds}};

    // What auto chose by the clock differs from run to run, so it does not set a run apart.
    bool by_clock = is_auto(o) && o->minutes;
    Trait *next = trial.traits;
    if (by_clock) *next++ = (Trait){"--preset", "auto"};
    EACH_SETTING (each, saved_text(&file, "switches"))
        if (next < trial.traits + MOST_SWITCHES) *next++ = (Trait){each.name, each.value};
    EACH_OPTION (option) {
        const char *value = option_text(o, option), *field = option->field;
        bool is_planned = *was_given(o, option) == PLANNED;
        if (!(option->commands & SAVED) || !value || (o->minutes && same(field, "steps")) || (by_clock && is_planned))
            continue;
        if (!is_one_of(field, "preset|seed|label|sample_every|save_every|stats|tokenizer|field|turns|raw|lines"))
            *next++ = (Trait){flag_of(option), value, is_planned}; // the last five show in "tokenizer" and "text"
    }

    if (s->first_step) *next++ = (Trait){"extended-at", format("%ld", s->first_step)};
    if (s->init_checksum) *next++ = (Trait){"init-weights", format("%.8s", s->init_checksum)};
    if (!by_clock || o->tokenizer) *next++ = (Trait){"tokenizer", trial.tokenizer, !o->tokenizer};
    *next++ = (Trait){"text", format("%.8s", s->text_checksum)};
    *next++ = (Trait){"scored", s->scored, true};
    *next++ = (Trait){"model.h", format("%s", saved_text(&file, "model_version"))};
    for (const Trait *t = trial.traits; t < next; t++) trial.kind += trait_checksum(t);
    return trial;
}

// A label is only a name, unless it is all that tells two runs apart: then it stands for something that we cannot see.
static void split_by_label_if_needed(Trial *trials, long count) {
    bool needed = false;
    for (const Trial *a = trials; a < trials + count; a++)
        for (const Trial *b = trials; b < a; b++)
            needed |= a->options.seed == b->options.seed && !same(a->label, b->label) && a->kind == b->kind;
    if (!needed) return;
    for (long i = 0; i < count; i++) trials[i].kind += key_for(0, trials[i].label);
}

static const Trial *with_seed(const Group *g, long seed) {
    for (long i = 0; i < g->count; i++)
        if (g->trials[i]->options.seed == seed) return g->trials[i];
    return NULL;
}

static long form_groups(Group *groups, Trial *trials, long count) {
    long group_count = 0;
    for (Trial *trial = trials; trial < trials + count; trial++) {
        Group *g = groups;
        while (g->count && g->trials[0]->kind != trial->kind) g++;
        if (!g->count) group_count++;
        const Trial *earlier = with_seed(g, trial->options.seed);
        if (earlier)
            notice("%s repeats seed %ld of %s, so it is left out", trial->options.out, trial->options.seed,
                   earlier->options.out);
        else PUSH(g->trials, g->count, trial);
    }
    return group_count;
}

// A group's kind, less one option and the traits that follow from others.
static uint64_t kind_without(const Group *g, const char *flag) {
    uint64_t kind = g->trials[0]->kind;
    for (const Trait *t = g->trials[0]->traits; t->name; t++)
        if (same(t->name, flag) || t->derived) kind -= trait_checksum(t);
    return kind;
}

// --best-over: of the groups that differ only in that option, keeps the one of least loss. Returns how many are left.
static long keep_best(Group *groups, long count, const char *flag) {
    Group *all = memcpy(allocate(count, sizeof *all), groups, count * sizeof *all);
    long kept = 0;
    for (const Group *g = all; g < all + count; g++) {
        const char *value = trait_of(g, flag).value;
        bool beaten = false, tried_lower = false, tried_higher = false;
        for (const Group *other = all; other < all + count; other++) {
            if (kind_without(other, flag) != kind_without(g, flag)) continue;
            double other_value = parse_number(trait_of(other, flag).value);
            tried_lower |= other_value < parse_number(value);
            tried_higher |= other_value > parse_number(value);
            beaten |= other->loss.mean < g->loss.mean || (other->loss.mean == g->loss.mean && other < g);
        }
        if (beaten) continue;
        Group *best = &groups[kept++];
        *best = *g;
        best->is_at_edge = !isnan(parse_number(value)) && !(tried_lower && tried_higher);
        if (best->is_at_edge)
            notice("warning: the group of %s is best at %s %s, the edge of the values tried", g->trials[0]->options.out,
                   flag, value);
    }
    return kept;
}

// The label, if its runs share one, and what sets the group apart; or its folder.
static void name_group(Group *g, const Group *groups, long count, const char *always, bool by_folder) {
    const char *label = g->trials[0]->label, *folder = g->trials[0]->options.out;
    for (long i = 1; i < g->count; i++)
        if (!same(g->trials[i]->label, label)) label = "";
    append_format(&g->name, "%s", label);
    append(&g->differs, "", 0);
    for (const Trait *t = g->trials[0]->traits; t->name; t++) {
        bool varies = false, chosen = false;
        for (const Group *other = groups; other < groups + count; other++) {
            Trait trait = trait_of(other, t->name);
            varies |= !same(trait.value, t->value);
            chosen |= !trait.derived;
        }
        if ((!varies || !chosen) && !same(t->name, always)) continue;
        append_format(&g->name, "%s%s=%s", g->name.size ? " " : "", t->name, t->value);
        add_to_list(&g->differs, format("%s: %s", as_json(t->name), as_json(t->value)));
    }
    if (by_folder) g->name = bytes_of(format(*label ? "%s (%s)" : "%s", folder, label));
    if (!g->name.size) g->name = bytes_of(count > 1 ? "default" : folder);
}

// From the median step. A row's time includes the evaluation of the row before, so those rows are left out.
static double tokens_per_second(const Group *g) {
    double *times = allocate(1, sizeof *times);
    long count = 0;
    for (long i = 0; i < g->count; i++) {
        Log log = g->trials[i]->log;
        for (long s = 1; s < log.count; s++) {
            LogRow before = log.rows[s - 1], r = log.rows[s];
            if (isnan(before.val_loss) && r.step == before.step + 1) PUSH(times, count, r.seconds - before.seconds);
        }
    }
    return step_tokens(&g->trials[0]->options) / median_of(times, count);
}

// Runs with one seed share their batches and starting weights, so subtracting them takes out the luck that they share.
// Each of n comparisons gets a confidence of 1 - 0.05 / n, so that all hold together in 95% of sweeps (Bonferroni).
static void measure_group(Group *g, const Group *first, long comparisons) {
    double *losses = allocate(g->count, sizeof *losses), *differences = allocate(g->count, sizeof *differences);
    g->pairs = 0;
    for (long i = 0; i < g->count; i++) {
        const Trial *t = g->trials[i], *partner = with_seed(first, t->options.seed);
        losses[i] = t->loss;
        g->last_loss += (t->last_loss - g->last_loss) / (i + 1);
        for (int c = 0; c < COSTS; c++) g->costs[c] += (t->costs[c] - g->costs[c]) / (i + 1);
        if (partner) differences[g->pairs++] = t->loss - partner->loss;
    }
    g->loss = summarise(losses, g->count);

    bool is_comparable = g != first && same(g->trials[0]->state.scored, first->trials[0]->state.scored);
    if (!is_comparable || 2 * g->pairs <= MIN(g->count, first->count)) g->pairs = 0; // it would waste half of the runs
    double confidence = 1 - 0.05 / MAX(1, comparisons);
    Estimate d = {NAN, NAN};
    if (g->pairs) d = estimate_mean(summarise(differences, g->pairs), confidence);
    else if (is_comparable) d = estimate_difference(g->loss, first->loss, confidence);
    g->difference = d;

    // Of two single runs, one is plainly the better model, though its recipe may only have been lucky.
    if (comparisons == 1 && g->count == 1 && first->count == 1) d.margin = 0;
    g->verdict = fabs(d.value) <= d.margin ? "within noise" : d.value < 0 ? "better" : "worse";
    if (isnan(d.margin)) g->verdict = "too few seeds to tell";
    if (!is_comparable) g->verdict = g == first ? "baseline" : "not comparable";
}
