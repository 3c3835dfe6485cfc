// The parser of options: from text to a typed field of a struct, and back. The command line, the presets and saved
// files all go through it.
#pragma once
#include "base.h"
#include <stddef.h>

typedef const char *String;
typedef long Choice; // a place in a list of words like "adamw|muon"
#define OPTION_FIELD(name, type, ...) type name;

typedef struct {
    const char *field;
    enum { TYPE_long, TYPE_double, TYPE_bool, TYPE_String, TYPE_Choice } type;
    const char *initial; // the default, as it would be typed; NULL if there is none
    double least, most;
    int commands;
    const char *value_name, *help;
    size_t value_at, given_at; // where the struct keeps the value, and its Origin
} Option;

// Where a value came from. One that was typed, or that a preset or a model has, is GIVEN. The planner leaves those
// alone.
typedef char Origin;
enum { BY_DEFAULT, GIVEN, PLANNED };

static Origin *was_given(const void *values, const Option *option) { return (char *)values + option->given_at; }

// "--kv-heads" for the field kv_heads.
static char *flag_of(const Option *option) {
    char *flag = format("--%s", option->field);
    for (char *c = flag; *c; c++)
        if (*c == '_') *c = '-';
    return flag;
}

// The value of an option that is a number or a choice.
static double option_number(const void *values, const Option *option) {
    const void *value = (const char *)values + option->value_at;
    return option->type == TYPE_double ? *(const double *)value : *(const long *)value;
}

// An option's value as it would be typed, or NULL if it has none.
static const char *option_text(const void *values, const Option *option) {
    const void *value = (const char *)values + option->value_at;
    if (option->type == TYPE_String) return *(const String *)value;
    if (option->type == TYPE_bool) return *(const bool *)value ? "yes" : NULL;
    if (option->type == TYPE_Choice) return choice_at(option->value_name, *(const Choice *)value);

    double number = option_number(values, option);
    bool has_value = option->initial || number != 0 || *was_given(values, option);
    return has_value ? exact_number(number) : NULL;
}

// What is wrong with `text` as the option's value; NULL if nothing is.
static const char *fault_in_value(const Option *option, const char *text) {
    if (strchr(option->value_name, '|') && !is_one_of(text, option->value_name))
        return format("must be one of %s, not \"%s\"", option->value_name, text);
    if (option->type == TYPE_String && !*text && !is_one_of(option->field, "prompt|system")) return "must not be empty";
    if (option->type != TYPE_long && option->type != TYPE_double) return NULL;

    double number = parse_number(text);
    bool whole = option->type == TYPE_long;
    if (is_within(number, option->least, option->most) && (!whole || number == floor(number))) return NULL;
    return format("must be a %snumber from %.10g to %.10g, not \"%s\"%s", whole ? "whole " : "", option->least,
                  option->most, text, strchr(text, ',') ? " (write it without a comma, as in 0.5 or 1000)" : "");
}

static void set_option(void *values, const Option *option, const char *text) {
    const char *fault = fault_in_value(option, text);
    if (fault) fail_usage("%s %s", flag_of(option), fault);

    void *value = (char *)values + option->value_at;
    if (option->type == TYPE_long) *(long *)value = parse_number(text);
    if (option->type == TYPE_double) *(double *)value = parse_number(text);
    if (option->type == TYPE_bool) *(bool *)value = true;
    if (option->type == TYPE_String) *(String *)value = text;
    if (option->type == TYPE_Choice) *(Choice *)value = place_among(text, option->value_name);
    *was_given(values, option) = GIVEN;
}

// One of a list like "layers=2 width=64", and the rest of the list.
typedef struct {
    const char *name, *value, *rest;
} Setting;

static Setting first_setting(const char *list) {
    if (!list || !strchr(list, '=')) return (Setting){0};
    const char *name = list + strspn(list, " ");
    const char *value = strchr(name, '=') + 1;
    const char *rest = value + strcspn(value, " ");
    return (Setting){format("%.*s", (int)(value - 1 - name), name), format("%.*s", (int)(rest - value), value), rest};
}
#define EACH_SETTING(s, list) for (Setting s = first_setting(list); s.name; s = first_setting(s.rest))
