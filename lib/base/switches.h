// SWITCH(NAME, DEFAULT, OTHER, ...) names a compile-time choice and its values, for the code, for saved models, for
// --version and for the Makefile, which reads those lines of model.h.
#pragma once
#include "options.h"

typedef struct {
    const char *name, *values; // "BLOCK", "PARALLEL, SEQUENTIAL, NEOX"
    int *value;
    bool only_training;
} Switch;

enum { MOST_SWITCHES = 32 };
static Switch switches[MOST_SWITCHES];
static long switch_count;
static const char *named_switches; // those that were given to make, or in TRAIN_SWITCHES

// Tells one source from another. make passes a checksum of it; a build by hand has the time of model.h's last edit.
static const char *model_version;
#ifndef MODEL_VERSION
#define MODEL_VERSION __TIMESTAMP__
#endif

#ifdef SWITCHES_VARY // make builds with -DBLOCK=BLOCK and so on, which makes each a variable
#define SWITCH_STORAGE(name, fixed) static int name, *fixed = &name
#else
#define SWITCH_STORAGE(name, fixed) static int fixed##_value = name, *fixed = &fixed##_value
#endif

// Constructors run in no fixed order, so each switch gets its place in the list from the compiler's counter.
#define SWITCH(name, ...)                                                                                              \
    enum { __VA_ARGS__ };                                                                                              \
    static bool only_training_##name;                                                                                  \
    static int *value_of_##name;                                                                                       \
    __attribute__((constructor)) static void list_##name(void) {                                                       \
        switches[__COUNTER__] = (Switch){#name, #__VA_ARGS__, value_of_##name, only_training_##name};                  \
        switch_count++;                                                                                                \
        model_version = MODEL_VERSION;                                                                                 \
    }                                                                                                                  \
    SWITCH_STORAGE(name, value_of_##name)

// After a SWITCH that changes only how a model is trained, not what it computes. A model then does not record it, and
// opens with any of its values. `make gradcheck` checks the claim.
#define TRAINING_ONLY(name) static bool only_training_##name = true

// The values of all switches. Where they vary, each model keeps its own, and selects them before it computes.
typedef struct {
    int values[MOST_SWITCHES];
} Variant;

static Variant present_variant(void) {
    Variant variant = {0};
    for (long i = 0; i < switch_count; i++) variant.values[i] = *switches[i].value;
    return variant;
}

static void select_variant(const Variant *variant) {
    for (long i = 0; i < switch_count; i++) *switches[i].value = variant->values[i];
}

// The name of a switch's value as make takes it, in lower case; NULL past the last one.
static char *switch_value_name(const Switch *s, int value) {
    char *names = format("%s", s->values), *name = strtok(names, ", ");
    for (; value > 0 && name; value--) name = strtok(NULL, ", ");
    for (char *c = name; c && *c; c++) *c = tolower(*c);
    return name;
}

// "BLOCK=parallel POS=rotary MIXER=attention"
static char *list_switches(bool with_training) {
    Bytes text = {0};
    for (const Switch *s = switches; s < switches + switch_count; s++)
        if (with_training || !s->only_training)
            append_format(&text, "%s%s=%s", text.size ? " " : "", s->name, switch_value_name(s, *s->value));
    return text.data;
}

static char *describe_switches(void) { return list_switches(true); }

// Whether a list like "BLOCK=neox MIXER=gru" gives the switch this value.
static bool names_value(const char *list, const Switch *s, int value) {
    return strstr(format(" %s ", list), format(" %s=%s ", s->name, switch_value_name(s, value)));
}

// Whether the switches are as in a list like "BLOCK=neox MIXER=gru". One that it does not name must be at its default,
// unless it is only for training.
static bool has_switches(const char *list) {
    long unmatched = count_of('=', list, strlen(list));
    for (const Switch *s = switches; s < switches + switch_count; s++)
        if (names_value(list, s, *s->value)) unmatched--;
        else if (*s->value && !s->only_training) return false;
    return !unmatched;
}

// Makes has_switches(list) true, if any values can. Only for a build in which they vary.
static inline void set_switches(const char *list) {
    for (const Switch *s = switches; s < switches + switch_count; s++) {
        if (!s->only_training) *s->value = 0;
        for (int value = 0; switch_value_name(s, value); value++)
            if (names_value(list, s, value)) *s->value = value;
    }
}

// Takes a model's switches where they vary, and otherwise refuses one that needs others.
static void require_switches(const char *wanted, const char *path) {
#ifdef SWITCHES_VARY
    set_switches(wanted);
#endif
    if (!has_switches(wanted))
        fail("%s needs the switches %s, and this program has %s. Build it with make, from a model.h that has them",
             path, wanted, describe_switches());
    EACH_SETTING (s, named_switches)
        if (!strstr(format(" %s ", describe_switches()), format(" %s=%s ", s.name, s.value)))
            notice("%s=%s does not apply to %s, which has %s", s.name, s.value, path, wanted);
}
