// Each part of the model does its job, whatever it is combined with. A job is a made-up task that needs the part. Two
// models train on it for a moment, one with the part and one without, and the first must come out well ahead.
//
// `make test` tries each job with the defaults, and with one setting that changes the sizes of things. `make
// test-pairs` tries it with every other value of every switch and shape option, and in variants in which every two of
// those meet.
#include "training.h"

enum { SYMBOLS = 16, JOB_LENGTH = 16, JOB_BATCH = 8 };

// Given a sequence of random symbols, a task may change them, and returns the target at t; -1 if there is none.
typedef int Task(int *x, long t);

static int own_position(int *x, long t) {
    (void)x;
    return (int)(t % SYMBOLS);
}
static int five_back(int *x, long t) { return t < 5 ? -1 : x[t - 5]; }
static int two_back(int *x, long t) { return t < 2 ? -1 : x[t - 2]; }

// Any function of two neighbours, of four symbols each.
static int pair(int *x, long t) {
    x[t] %= 4;
    return t ? (int)(scramble(1 + x[t] + 4 * x[t - 1]) % SYMBOLS) : -1;
}

// The first few symbols repeat, with a period that differs from sequence to sequence.
static int repetition(int *x, long t) {
    long period = 4 + x[0] % 4;
    if (t >= period) x[t] = x[t - period];
    return t < period ? -1 : x[t + 1 - period];
}

// Seven tokens of eight are blank. The target of the seventh blank is the symbol before them.
static int last_symbol(int *x, long t) {
    x[t] = t % 8 ? 0 : 1 + x[t] % (SYMBOLS - 1);
    return t % 8 == 7 ? x[t - 7] : -1;
}

typedef struct {
    const char *name;
    const char *with, *without; // settings; they win over the variant's
    Task *task;
    long steps;
    const char *excluded; // settings that leave the part nothing to do, as docs/ablations.md explains
} Job;

// With mixing=off, the mixer's output stays at zero, so that it cannot do the job in the part's place.
static const Job JOBS[] = {
    {"sinusoidal positions", "POS=sinusoidal mixing=off", "POS=none mixing=off", own_position, 40, ""},
    {"learned positions", "POS=learned mixing=off", "POS=none mixing=off", own_position, 40, ""},
    {"rotary positions", "POS=rotary", "POS=none", five_back, 250, "MIXER=gru MIXER=lstm MIXER=mamba"},
    {"the mixer", "mixing=on", "mixing=off", last_symbol, 150, ""},
    {"the convolution", "conv=3 mixing=off", "conv=0 mixing=off", two_back, 150, "ffn=0"},
    {"the n-gram tables", "ngrams=3 mixing=off conv=0", "ngrams=1 mixing=off conv=0", pair, 40, ""},
    {"the table of matches", "match=2 mixing=off", "match=0 mixing=off", repetition, 40, ""},
    {"the FFN", "ffn=32 conv=3 mixing=off", "ffn=0 conv=3 mixing=off", pair, 150, "ngrams=3"},
};
static const double LEAST_GAIN = 0.5; // in nats, of about 2.8 for a guess

// The first value that a list of settings gives to a name; NULL if it gives none.
static const char *value_in(const char *list, const char *name) {
    EACH_SETTING (s, list)
        if (same(s.name, name)) return s.value;
    return NULL;
}

// A new run with the program's own defaults for all that the settings leave open.
static Learner run_with(const char *settings, long steps) {
    Bytes chosen = {0};
    for (const Switch *s = switches; s < switches + switch_count; s++)
        append_format(&chosen, "%s=%s ", s->name, value_in(settings, s->name) ? value_in(settings, s->name) : "");
    set_switches(chosen.data);

    Learner run = {.options = default_options(), .trainer = &TRAINER};
    Options *o = &run.options;
    EACH_SETTING (s, settings) {
        bool needs_attention = is_one_of(s.name, "window|kv_heads");
        if (find_option(s.name) && (MIXER == ATTENTION || !needs_attention)) suggest_setting(o, s);
    }
    suggest(o, format("layers=1 heads=4 width=32 ffn=32 ngram_rows=512 context=%d batch=%d", JOB_LENGTH, JOB_BATCH));
    suggest(o, format("vocab=%d steps=%ld precision=fp32", SYMBOLS, steps));
    o->lr = rate_for_new_model(o);
    choose_table_rates(o, 1, new_table_rate(o));

    Model *m = &run.lm.model;
    *m = new_model(new_arena(), shape_from_options(o), true);
    initialise(m, 1);
    allocate_training(&run);
    for (Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        if (same(value_in(settings, "mixing"), "off") && strstr(t->name, "out.weight")) t->rate_share = 0;
    return run;
}

// The mean loss over the last tenth of the steps. Each batch is new, so that is a held-out loss.
static double loss_after_training(const Job *job, const char *settings) {
    Learner run = run_with(settings, job->steps);
    Model *m = &run.lm.model;
    Pass *p = &run.pass;
    double loss = 0;
    test_seed = 1;
    while (run.step < job->steps) {
        long counted = 0;
        for (long t = 0; t < token_count(p); t++) p->tokens[t] = (int)any_between(0, SYMBOLS - 1);
        for (long t = 0; t < token_count(p); t++) {
            p->targets[t] = job->task(p->tokens + t - t % p->length, t % p->length);
            if (p->targets[t] >= 0) counted++;
        }

        double rate = learning_rate(&run, progress_by_steps(&run));
        forward(m, p);
        double mean = cross_entropy(m, p, 1 / (real)counted) / (double)counted;
        backward(m, p);
        if (10 * run.step++ >= 9 * job->steps) loss += mean * 10 / (double)job->steps;
        update_weights(&run, gradient_norm(m), rate);
    }
    free_model(m);
    return loss;
}

static void check_job(const Job *job, const char *variant, bool shown) {
    EACH_SETTING (s, job->excluded)
        if (same(value_in(variant, s.name), s.value)) return;
    double with = loss_after_training(job, format("%s %s", job->with, variant));
    double without = loss_after_training(job, format("%s %s", job->without, variant));
    if (shown) printf("%-22s %-20s %.2f with, %.2f without\n", job->name, variant, with, without);
    CHECK(with < without - LEAST_GAIN, "with %s, the loss is %.2f with %s and %.2f without", variant, with, job->name,
          without);
}

// Every value but the default of each switch and shape option. A fork's switches are among them.
static const char **other_values(void) {
    const char **list = NULL;
    long count = 0;
    for (const Switch *s = switches; s < switches + switch_count; s++)
        for (int v = 1; switch_value_name(s, v); v++)
            PUSH(list, count, format("%s=%s", s->name, switch_value_name(s, v)));
    EACH_OPTION (option) {
        if (!is_in_shape(option) || option->type != TYPE_Choice) continue;
        for (long v = 1; choice_at(option->value_name, v); v++)
            PUSH(list, count, format("%s=%s", option->field, choice_at(option->value_name, v)));
    }
    for (const char **number =
             WORDS("layers=2", "heads=2", "width=48", "ffn=0", "context=32", "window=8", "vocab=300", "kv_heads=1",
                   "conv=3", "ngrams=3", "match=2", "rotary_share=0.25", "optimizer=muon");
         *number; number++)
        PUSH(list, count, *number);
    PUSH(list, count, NULL);
    return list;
}

// Most values only change how the mixer or the FFN is built. Their job is that those two still do theirs.
static void check_pairs_of_flavours(void) {
    for (const char **one = other_values(); *one; one++)
        for (const char **other = one + 1; *other; other++) {
            if (same(first_setting(*one).name, first_setting(*other).name)) continue;
            for (const Job *job = JOBS; job < JOBS + COUNT(JOBS); job++)
                if (is_one_of(job->name, "the mixer|the FFN")) check_job(job, format("%s %s", *one, *other), false);
        }
}

int main(int count, char **words) {
    use_threads(1);
    flush_denormals();
    if (count == 2 && same(words[1], "all")) {
        for (const Job *job = JOBS; job < JOBS + COUNT(JOBS); job++)
            for (const char **value = other_values(); *value; value++) check_job(job, *value, true);
        check_pairs_of_flavours();
        return report("jobs_test");
    }

    for (const Job *job = JOBS; job < JOBS + COUNT(JOBS); job++) check_job(job, "head=untied", false);
    for (const char **variant = WORDS("head=tied", "head=tied ngrams=3", "head=untied optimizer=muon match=2");
         *variant; variant++)
        for (const Job *job = JOBS; job->task == own_position; job++) check_job(job, *variant, false);
    return report("jobs_test");
}
