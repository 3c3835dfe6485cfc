// Groups the runs that differ only by seed, and measures each group against the first.
#pragma once
#include "../base/statistics.h"
#include "../run/checkpoint.h"
#include "../run/recipe.h"

// One thing that a run's result depends on: a switch, an option, or a checksum.
typedef struct {
    const char *name, *value;
    bool derived; // it follows from the other traits
} Trait;

enum { PARAMETERS, TOKENS, FLOPS, SECONDS, COSTS };

typedef struct {
    Run run;
    const char *folder, *label, *tokenizer;
    Trait traits[MOST_SWITCHES + COUNT(all_options) + 8]; // the list ends at one with no name
    long seed;
    uint64_t kind;             // the sum of the traits' checksums; the runs of one group share it
    double costs[COSTS], loss; // the loss is in the table's unit
} Trial;

typedef struct {
    Trial **trials;
    long count, pairs;   // pairs is 0 if the difference is not paired
    Bytes name, differs; // what sets it apart, as text and as the members of a JSON object
    Summary loss;
    Estimate difference;
    double tokens_per_s, costs[COSTS]; // these are means
} Group;

static Trait trait_of(const Trial *trial, const char *name) {
    for (const Trait *t = trial->traits; t->name; t++)
        if (same(t->name, name)) return *t;
    return (Trait){name, "unset", true};
}

static uint64_t trait_checksum(const Trait *t) { return key_for(key_for(0, t->name), t->value); }

static Trial read_trial(const char *folder) {
    CLOSING TensorFile state = open_saved(folder, STATE_FILE);
    Trial trial = {read_run_facts(&state, folder), folder};
    trial.seed = trial.run.options.seed;
    trial.label = trial.run.options.label ? trial.run.options.label : "";
    const Options *o = &trial.run.options;
    double parameters = saved_number(&state, "parameters", 0, 1e18), tokens = trial.run.step * step_tokens(o);
    double flops = trial.run.reading == 1 ? 6 * parameters : saved_number(&state, "flops_per_token", 0, 1e30);
    memcpy(trial.costs, (double[]){parameters, tokens, flops * tokens, trial.run.seconds}, sizeof trial.costs);

    // What auto chose by the clock differs from run to run, so it does not set a run apart.
    const char *ignored = o->minutes && trial.run.fitted ? trial.run.fitted : "";
    Trait *next = trial.traits;
    if (*ignored) *next++ = (Trait){"--preset", "auto"};
    EACH_SETTING (s, saved_text(&state, "switches"))
        if (next < trial.traits + MOST_SWITCHES) *next++ = (Trait){s.name, s.value};

    Run usual = trial.run; // with what would have been chosen for the options left out
    usual.options.ffn = usual.options.kv_heads = 0;
    usual.options.given.ffn = false;
    usual.options.shape = complete_shape(&usual.options);
    usual.options.lr = usual.options.eval_every = 0;
    usual.text.count = MANY;
    complete_recipe(&usual);
    EACH_OPTION (option) {
        const char *value = option_text(o, option), *field = option->field;
        if (!(option->commands & SAVED) || !value || (o->minutes && same(field, "steps"))) continue;
        if (is_one_of(field, "seed|label|sample_every|save_every|stats|field|turns|raw|lines"))
            continue; // the last four show in "text"
        if (is_one_of(field, ignored)) continue;
        bool derived = is_one_of(field, "ffn|kv_heads|lr|eval_every") && same(value, text_of(&usual.options, field));
        *next++ = (Trait){flag_of(option), value, derived};
    }

    if (trial.run.first_step) *next++ = (Trait){"extended-at", format("%ld", trial.run.first_step)};
    if (o->init) *next++ = (Trait){"init-weights", format("%.8s", trial.run.init_checksum)};
    bool own_tokenizer = o->vocab || saved_number(&state, "vocab", 1, INFINITY) == 257;
    trial.tokenizer = format("%.8s", saved_text(&state, "tokenizer_checksum"));
    if (!is_one_of("vocab", ignored)) *next++ = (Trait){"tokenizer", trial.tokenizer, own_tokenizer};
    *next++ = (Trait){"text", format("%.8s", trial.run.text_checksum)};
    *next++ = (Trait){"model.h", format("%s", saved_text(&state, "model_version"))};
    for (const Trait *t = trial.traits; t < next; t++) trial.kind += trait_checksum(t);
    return trial;
}

// A label is only a name, unless it is all that tells two runs apart: then it stands for something that we cannot see.
static void split_by_label_if_needed(Trial *trials, long count) {
    bool needed = false;
    for (const Trial *a = trials; a < trials + count; a++)
        for (const Trial *b = trials; b < a; b++)
            needed |= a->seed == b->seed && !same(a->label, b->label) && a->kind == b->kind;
    if (!needed) return;
    for (long i = 0; i < count; i++) trials[i].kind += key_for(0, trials[i].label);
}

static const Trial *with_seed(const Group *g, long seed) {
    for (long i = 0; i < g->count; i++)
        if (g->trials[i]->seed == seed) return g->trials[i];
    return NULL;
}

static long form_groups(Group *groups, Trial *trials, long count) {
    long group_count = 0;
    for (Trial *trial = trials; trial < trials + count; trial++) {
        Group *g = groups;
        while (g->count && g->trials[0]->kind != trial->kind) g++;
        if (!g->count) group_count++;
        const Trial *earlier = with_seed(g, trial->seed);
        if (earlier)
            notice("%s repeats seed %ld of %s, so it is left out", trial->folder, trial->seed, earlier->folder);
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
        const char *value = trait_of(g->trials[0], flag).value;
        bool beaten = false, tried_lower = false, tried_higher = false;
        for (const Group *other = all; other < all + count; other++) {
            if (kind_without(other, flag) != kind_without(g, flag)) continue;
            double other_value = parse_number(trait_of(other->trials[0], flag).value);
            tried_lower |= other_value < parse_number(value);
            tried_higher |= other_value > parse_number(value);
            beaten |= other->loss.mean < g->loss.mean || (other->loss.mean == g->loss.mean && other < g);
        }
        if (beaten) continue;
        groups[kept++] = *g;
        if (!isnan(parse_number(value)) && !(tried_lower && tried_higher))
            notice("warning: the group of %s is best at %s %s, the edge of the values tried", g->trials[0]->folder,
                   flag, value);
    }
    return kept;
}

// The label, if its runs share one, and what sets the group apart.
static void name_group(Group *g, const Group *groups, long count, const char *always) {
    const char *label = g->trials[0]->label;
    for (long i = 1; i < g->count; i++)
        if (!same(g->trials[i]->label, label)) label = "";
    append_format(&g->name, "%s", label);
    append(&g->differs, "", 0);
    for (const Trait *t = g->trials[0]->traits; t->name; t++) {
        bool varies = false, chosen = false;
        for (const Group *other = groups; other < groups + count; other++) {
            Trait trait = trait_of(other->trials[0], t->name);
            varies |= !same(trait.value, t->value);
            chosen |= !trait.derived;
        }
        if ((!varies || !chosen) && !same(t->name, always)) continue;
        append_format(&g->name, "%s%s=%s", g->name.size ? " " : "", t->name, t->value);
        add_to_list(&g->differs, format("%s: %s", as_json(t->name), as_json(t->value)));
    }
    if (!g->name.size) append_format(&g->name, "%s", count > 1 ? "default" : g->trials[0]->folder);
}

// From the median step. A row's time includes the evaluation of the row before, so those rows are left out.
static double tokens_per_second(const Group *g) {
    double *times = allocate(1, sizeof *times);
    long count = 0;
    for (long i = 0; i < g->count; i++)
        for (long s = 1; s < g->trials[i]->run.log.count; s++) {
            const LogRow *r = &g->trials[i]->run.log.rows[s];
            if (isnan(r[-1].val_loss) && r->step == r[-1].step + 1) PUSH(times, count, r->seconds - r[-1].seconds);
        }
    double median = median_of(times, count);
    return median > 0 ? (double)step_tokens(&g->trials[0]->run.options) / median : NAN;
}

// Runs with one seed share their batches and starting weights, so subtracting them takes out the luck that they share.
static void measure_group(Group *g, const Group *first) {
    double *losses = allocate(g->count, sizeof *losses), *differences = allocate(g->count, sizeof *differences);
    g->pairs = 0;
    for (long i = 0; i < g->count; i++) {
        const Trial *partner = with_seed(first, g->trials[i]->seed);
        losses[i] = g->trials[i]->loss;
        for (int c = 0; c < COSTS; c++) g->costs[c] += (g->trials[i]->costs[c] - g->costs[c]) / (double)(i + 1);
        if (partner && g != first) differences[g->pairs++] = losses[i] - partner->loss;
    }
    g->loss = summarise(losses, g->count);
    g->tokens_per_s = tokens_per_second(g);
    if (2 * g->pairs <= MIN(g->count, first->count)) g->pairs = 0; // pairing would waste half of the runs or more
    if (g->pairs) g->difference = estimate_mean(summarise(differences, g->pairs));
    else g->difference = g == first ? (Estimate){NAN, NAN} : estimate_difference(g->loss, first->loss);
}
