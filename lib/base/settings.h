// Options as text: what the command line, the presets and saved files all go through.
#pragma once
#include "options.h"

typedef struct {
    const char *field;
    enum { TYPE_long, TYPE_double, TYPE_bool, TYPE_String, TYPE_Choice } type;
    const char *initial;
    double least, most;
    int commands;
    const char *value_name, *help;
    size_t value_at, given_at;
} Option;

#define ROW(name, type, ...) {#name, TYPE_##type, __VA_ARGS__, offsetof(Options, name), offsetof(Options, given.name)},
static const Option all_options[] = {SHAPE_OPTIONS(ROW) OTHER_OPTIONS(ROW)};
#define EACH_OPTION(each) for (const Option *each = all_options; each < all_options + COUNT(all_options); each++)

static bool is_in_shape(const Option *option) { return option->value_at < sizeof(Shape); }
static bool *was_given(const Options *o, const Option *option) { return (bool *)((char *)o + option->given_at); }

static char *flag_of(const Option *option) {
    char *flag = format("--%s", option->field);
    while (strchr(flag, '_')) *strchr(flag, '_') = '-';
    return flag;
}

// By its field or its flag.
static const Option *find_option(const char *name) {
    EACH_OPTION (option)
        if (*name == '-' ? option->commands && same(flag_of(option), name) : same(option->field, name)) return option;
    return NULL;
}

// An option's value as it would be typed, or NULL if it has none.
static const char *option_text(const Options *o, const Option *option) {
    const void *value = (const char *)o + option->value_at;
    if (option->type == TYPE_String) return *(const String *)value;
    if (option->type == TYPE_bool) return *(const bool *)value ? "yes" : NULL;
    if (option->type == TYPE_Choice) return choice_at(option->value_name, *(const Choice *)value);
    double number = option->type == TYPE_long ? (double)*(const long *)value : *(const double *)value;
    return option->initial || number != 0 || *was_given(o, option) ? exact_number(number) : NULL;
}

// The same by its field, with "0" for none.
static const char *text_of(const Options *o, const char *field) {
    return option_text(o, find_option(field)) ? option_text(o, find_option(field)) : "0";
}
static const char *shape_text(Shape s, const char *field) { return text_of(&(Options){.shape = s}, field); }

// Returns NULL, or else what is wrong with the text.
static const char *try_option(Options *o, const Option *option, const char *text) {
    double number = parse_number(text);
    bool whole = option->type == TYPE_long, fits = is_within(number, option->least, option->most);
    if (strchr(option->value_name, '|') && !is_one_of(text, option->value_name))
        return format("must be one of %s, not \"%s\"", option->value_name, text);
    if (option->type == TYPE_String && !*text && !is_one_of(option->field, "prompt|system")) return "must not be empty";
    if (whole ? !fits || number != floor(number) : option->type == TYPE_double && !fits)
        return format("must be a %snumber from %.10g to %.10g, not \"%s\"%s", whole ? "whole " : "", option->least,
                      option->most, text, strchr(text, ',') ? " (write it without a comma, as in 0.5 or 1000)" : "");

    void *value = (char *)o + option->value_at;
    if (option->type == TYPE_long) *(long *)value = (long)number;
    if (option->type == TYPE_double) *(double *)value = number;
    if (option->type == TYPE_bool) *(bool *)value = true;
    if (option->type == TYPE_String) *(String *)value = text;
    if (option->type == TYPE_Choice) *(Choice *)value = place_among(text, option->value_name);
    *was_given(o, option) = true;
    return NULL;
}

static void set_option(Options *o, const Option *option, const char *text) {
    const char *fault = try_option(o, option, text);
    if (fault) fail_usage("%s %s", flag_of(option), fault);
}

static Options default_options(void) {
    Options o = {.command = TRAIN};
    EACH_OPTION (option)
        if (option->initial) set_option(&o, option, option->initial);
    memset(&o.given, 0, sizeof o.given);
    return o;
}

// One of a list like "layers=2 width=64".
typedef struct {
    const char *name, *value, *rest;
} Setting;

static Setting first_setting(const char *list) {
    if (!list || !strchr(list, '=')) return (Setting){0};
    const char *name = list + strspn(list, " "), *value = strchr(name, '=') + 1, *rest = value + strcspn(value, " ");
    return (Setting){format("%.*s", (int)(value - 1 - name), name), format("%.*s", (int)(rest - value), value), rest};
}
#define EACH_SETTING(s, list) for (Setting s = first_setting(list); s.name; s = first_setting(s.rest))

// Sets those of the list that have not been given.
static void suggest(Options *o, const char *list) {
    EACH_SETTING (s, list) {
        if (!find_option(s.name)) fail("there is no option %s", s.name);
        if (!*was_given(o, find_option(s.name))) set_option(o, find_option(s.name), s.value);
    }
}

// The shape that a list like "layers=2 width=64" describes, with the defaults for the rest.
static Shape shape_of(const char *list) {
    Options o = default_options();
    suggest(&o, list);
    return complete_shape(&o);
}
