// For tests of the model: walking through its variants, and models and batches with nothing left at zero.
#pragma once
#include "../lib/models/all_options.h"
#include "../model.h"
#include "check.h"

static Arena lasting;

// Counts through all values of all switches, a fork's own too. Returns false when they are back at the defaults.
static bool next_switches(void) {
    for (Switch *s = switches; s < switches + switch_count; s++) {
        if (switch_value_name(s, ++*s->value)) return true;
        *s->value = 0;
    }
    return false;
}

static Switch *switch_named(const char *name) {
    Switch *s = switches;
    while (!same(s->name, name)) s++;
    return s;
}

// The things that vary: every switch, every field of Shape that is a choice, and these, for four heads of four.
static const char *const NUMBERS_TRIED =
    "window=0|3 kv_heads=4|2|1 rotated=4|2 exact_gelu=0|1 ffn=10|0 conv=0|3 ngrams=1|3 match=0|2 "
    "pointer=0|1";
enum { MOST_FACTORS = 48, MOST_VALUES = 12 };

typedef struct {
    long count, sizes[MOST_FACTORS];
    const char *names[MOST_FACTORS], *values[MOST_FACTORS];
    bool seen[MOST_FACTORS * MOST_VALUES][MOST_FACTORS * MOST_VALUES]; // pairs of values
} Factors;

// `fixed` may hold it to one value, as in "BLOCK=neox".
static void add_factor(Factors *f, const char *name, const char *values, const char *fixed) {
    EACH_SETTING (s, fixed)
        if (same(s.name, name)) values = s.value;
    f->names[f->count] = name;
    f->values[f->count] = values;
    while (choice_at(values, f->sizes[f->count])) f->sizes[f->count]++;
    f->count++;
}

static long new_pairs(Factors *f, const long *places, bool mark) {
    long count = 0;
    for (long a = 0; a < f->count; a++)
        for (long b = 0; b < a; b++) {
            bool *seen = &f->seen[a * MOST_VALUES + places[a]][b * MOST_VALUES + places[b]];
            count += !*seen;
            *seen |= mark;
        }
    return count;
}

// Lists like "BLOCK=neox POS=none window=3", up to a NULL. The first has the defaults, and every two values meet in
// one.
static const char **list_variants(const char *fixed) {
    Factors *f = allocate(1, sizeof *f);
    for (const Switch *s = switches; s < switches + switch_count; s++) {
        Bytes values = {0};
        for (int v = 0; switch_value_name(s, v); v++)
            append_format(&values, "%s%s", v ? "|" : "", switch_value_name(s, v));
        add_factor(f, s->name, values.data, fixed);
    }
    EACH_OPTION (option)
        if (is_in_shape(option) && option->type == TYPE_Choice) add_factor(f, option->field, option->value_name, fixed);
    EACH_SETTING (s, NUMBERS_TRIED) add_factor(f, s.name, s.value, fixed);

    const char **variants = allocate(1000, sizeof *variants);
    long best[MOST_FACTORS] = {0}, tried[MOST_FACTORS];
    for (long count = 0; new_pairs(f, best, true); count++) {
        Bytes variant = {0};
        for (long i = 0; i < f->count; i++)
            append_format(&variant, "%s=%s ", f->names[i], choice_at(f->values[i], best[i]));
        variants[count] = variant.data;

        for (long attempt = 0, most = 0; attempt < (most ? 200 : 2000); attempt++) {
            for (long i = 0; i < f->count; i++) tried[i] = any_between(0, f->sizes[i] - 1);
            if (new_pairs(f, tried, false) <= most) continue;
            most = new_pairs(f, tried, false);
            memcpy(best, tried, sizeof best);
        }
    }
    free(f);
    return variants;
}
#define EACH_VARIANT(variant, fixed) for (const char **variant = list_variants(fixed); *variant; variant++)

// From the arguments that make passes on, such as -DBLOCK=NEOX, to "BLOCK=neox".
static const char *switches_in(int count, char **words) {
    Bytes list = {0};
    append(&list, "", 0);
    for (int i = 1; i < count; i++) {
        char *setting = format("%s", words[i] + strlen("-D"));
        for (char *c = strchr(setting, '='); *c; c++) *c = (char)tolower(*c);
        append_format(&list, "%s ", setting);
    }
    return list.data;
}

// The settings in which a variant differs from the first.
static const char *briefly(const char *variant, const char *first) {
    Bytes list = {0};
    EACH_SETTING (s, variant)
        if (!strstr(first, format("%s=%s ", s.name, s.value))) append_format(&list, " %s=%s", s.name, s.value);
    return list.size ? list.data + 1 : "the defaults";
}

// Sets the variant's switches, and returns its shape. `sizes` wins over it.
static Shape use_variant(const char *variant, const char *sizes) {
    set_switches(variant);
    Bytes settings = {0};
    EACH_SETTING (s, variant)
        if (find_option(s.name)) append_format(&settings, "%s=%s ", s.name, s.value);
    return shape_of(format("%s %s layers=2 heads=4 width=16 ffn=10 vocab=11 ngram_rows=13", sizes, settings.data));
}

// A fresh model has zeros where it writes to the residual stream, which would hide everything before them.
static Model random_model(Shape shape, bool training) {
    Model m = new_model(&lasting, shape, training);
    for (Tensor *t = m.tensors; t < m.tensors + m.tensor_count; t++) {
        double spread = is_vector(t) ? 0.3 : 1.5 / sqrt((double)t->value.columns);
        for (long i = 0; i < t->value.rows; i++)
            for (long j = 0; j < t->value.columns; j++)
                *at(t->value, i, j) = (real)((t->role == GAIN) + spread * any_signed());
    }
    return m;
}

static Pass random_batch(const Model *m, long sequences, long length, bool training) {
    Pass p = new_pass(&lasting, m, sequences, length, training);
    for (long t = 0; t < token_count(&p); t++) {
        p.tokens[t] = (int)any_between(0, m->shape.vocab - 1);
        p.targets[t] = (int)any_between(0, m->shape.vocab - 1);
    }
    return p;
}

static Matrix copy_of(Matrix m) {
    Matrix copied = new_matrix(&lasting, m.rows, m.columns);
    copy(copied, m);
    return copied;
}

static Matrix all_logits(const Model *m, const Pass *p) {
    forward(m, p);
    return copy_of(logits_of(m, p, 0, token_count(p)));
}
