// From the command line to Options, with the help and the refusals.
#pragma once
#include "files.h"
#include "options.h"

static const char *program = "./train"; // as the user typed it

static char *flag_of(const Option *option) {
    char *flag = format("--%s", option->field);
    for (char *c = flag; (c = strchr(c, '_'));) *c = '-';
    return flag;
}

static const Option *find_option(const char *flag) {
    EACH_OPTION (option)
        if (same(flag_of(option), flag)) return option;
    return NULL;
}

// `choices` is like "adamw|muon".
static bool is_one_of(const char *word, const char *choices) {
    return !strchr(word, '|') && strstr(format("|%s|", choices), format("|%s|", word));
}

static bool *was_given(const Options *o, const Option *option) { return (bool *)((char *)o + option->given_at); }

// The shortest text that reads back as the same number.
static char *exact_number(double number) {
    char *text = format("%.15g", number);
    return strtod(text, NULL) == number ? text : format("%.17g", number);
}

// An option's value as it would be typed, or NULL if it has none.
static const char *option_text(const Options *o, const Option *option) {
    const void *value = (const char *)o + option->value_at;
    if (same(option->type, "String")) return *(const String *)value;
    if (same(option->type, "bool")) return *(const bool *)value ? "yes" : NULL;
    double number = same(option->type, "long") ? (double)*(const long *)value : *(const double *)value;
    return option->initial || number != 0 || *was_given(o, option) ? exact_number(number) : NULL;
}

static void set_option(Options *o, const Option *option, const char *text) {
    void *value = (char *)o + option->value_at;
    const char *flag = flag_of(option), *choices = option->value_name;
    double number = parse_number(text);
    bool whole = same(option->type, "long"), fits = is_within(number, option->least, option->most);
    if (same(option->type, "bool")) *(bool *)value = true;
    else if (same(option->type, "String")) {
        if (strchr(choices, '|') && !is_one_of(text, choices))
            fail_usage("%s must be one of %s, not \"%s\"", flag, choices, text);
        if (!*text && !same(option->field, "prompt")) fail_usage("%s must not be empty", flag);
        *(String *)value = text;
    } else if (fits && !whole) *(double *)value = number;
    else if (fits && number == floor(number)) *(long *)value = (long)number;
    else
        fail_usage("%s must be a %snumber from %.10g to %.10g, not \"%s\"%s", flag, whole ? "whole " : "",
                   option->least, option->most, text, strchr(text, ',') ? " (write it without a comma)" : "");
    *was_given(o, option) = true;
}

static Options default_options(void) {
    Options o = {.command = TRAIN};
    EACH_OPTION (option)
        if (option->initial) set_option(&o, option, option->initial);
    memset(&o.given, 0, sizeof o.given);
    return o;
}

static void apply_preset(Options *o) {
    const struct Preset *preset = presets;
    while (!same(preset->name, o->preset)) preset++;
    bool other_optimizer = o->given.optimizer && !strstr(preset->options, o->optimizer); // the rate would not suit it
    for (char *word = strtok(format("%s", preset->options), " "); word; word = strtok(NULL, " ")) {
        const Option *option = find_option(format("--%.*s", (int)strcspn(word, "="), word));
        bool overruled = (o->tokenizer && starts_with(word, "vocab=")) || (other_optimizer && starts_with(word, "lr="));
        if (!*was_given(o, option) && !overruled) set_option(o, option, strchr(word, '=') + 1);
    }
}

// The fewest insertions, deletions and changes that turn a into b, over their first 63 bytes.
static long edit_distance(const char *a, const char *b) {
    long costs[64], size = (long)strnlen(b, 63);
    for (long j = 0; j <= size; j++) costs[j] = j;
    for (long i = 0; a[i] && i < 63; i++)
        for (long j = 1, diagonal = costs[0]++; j <= size; j++) {
            long changed = diagonal + (a[i] != b[j - 1]);
            diagonal = costs[j];
            costs[j] = MIN(changed, MIN(costs[j], costs[j - 1]) + 1);
        }
    return costs[size];
}

static char *typed_as(const struct Command *c) { return format("%s%s%s", program, *c->name ? " " : "", c->name); }

static void print_help(const struct Command *command) {
    bool general = command->id == TRAIN;
    if (general) puts("Trains transformer language models on text files, on a CPU.\n");
    for (const struct Command *c = command; c < (general ? commands + COUNT(commands) : command + 1); c++)
        printf("  %-*s %s\n", (int)strlen(program) + 23, format("%s %s", typed_as(c), c->arguments), c->help);
    if (general) printf("  %s COMMAND --help         a command's options; --version describes this build\n", program);
    puts(general ? "\nMODEL is a run folder or a Hugging Face folder.\n\nTraining options:" : "\nOptions:");
    EACH_OPTION (option) {
        if (!(option->commands & command->id)) continue;
        const char *left = format("%s %s", flag_of(option), option->value_name), *initial = option->initial;
        if (command->id & (EVAL | RESUME) && same(option->type, "long") && initial) initial = "as trained";
        if (command->id == BENCH && same(option->field, "steps")) initial = "as many as take 3 seconds";
        printf("  %-23s%s %s%s\n", left, strlen(left) > 23 ? format("\n%25s", "") : "", option->help,
               initial ? format(" (default %s)", initial) : "");
    }
    exit(0);
}

// The first word is a command, or else a text. One that looks like neither a path nor an option is a mistyped command.
static const struct Command *find_command(const char *word) {
    const struct Command *nearest = commands + 1;
    for (const struct Command *c = nearest; c < commands + COUNT(commands); c++)
        if (edit_distance(word, c->name) < edit_distance(word, nearest->name)) nearest = c;
    if (same(word, nearest->name)) return nearest;
    if (*word == '-' || strpbrk(word, "./") || exists(word)) return commands;
    if (same(word, "help")) print_help(commands);
    fail_usage("\"%s\" is neither a file nor a command; the nearest command is \"%s\"", word, nearest->name);
}

_Noreturn static void refuse_flag(const char *flag, const struct Command *command, int allowed) {
    const char *nearest = "--help", *name = *command->name ? command->name : "training";
    if (find_option(flag)) fail_usage("%s is not an option of %s; see %s --help", flag, name, typed_as(command));
    EACH_OPTION (option)
        if (option->commands & allowed && edit_distance(flag, flag_of(option)) < edit_distance(flag, nearest))
            nearest = flag_of(option);
    fail_usage("unknown option %s; the nearest is %s", flag, nearest);
}

static Options parse_arguments(int count, char **words) {
    program = words[0];
    if (count < 2) fail_usage("give a text to train on, as in: %s book.txt\nFor more, see %s --help", program, program);
    const struct Command *command = find_command(words[1]);
    Options o = default_options();
    o.command = command->id, o.arguments = allocate(count, sizeof(char *));
    int allowed = command->id == RESUME ? RESUME | SAVED : command->id; // resume checks these against the run's own
    bool only_arguments = false;
    for (int i = command->id == TRAIN ? 1 : 2; i < count; i++) {
        const char *word = words[i], *equals = strchr(word, '=');
        if (only_arguments || word[0] != '-' || !word[1]) o.arguments[o.argument_count++] = word;
        else if (same(word, "--")) only_arguments = true;
        else if (same(word, "--help") || same(word, "-h")) print_help(command);
        else if (same(word, "--version")) return (Options){0};
        else {
            const char *flag = format("%.*s", (int)strcspn(word, "="), word);
            const Option *option = find_option(flag);
            if (!option || !(option->commands & allowed)) refuse_flag(flag, command, allowed);
            bool takes_value = *option->value_name;
            if (o.val && same(flag, "--val")) fail_usage("--val takes one text; put several in a folder");
            if (!takes_value && equals) fail_usage("%s takes no value", flag);
            if (takes_value && !equals && (i + 1 == count || find_option(words[i + 1])))
                fail_usage("%s needs a value: %s %s", flag, flag, option->value_name);
            set_option(&o, option, equals ? equals + 1 : takes_value ? words[++i] : "");
        }
    }
    const char *too = o.argument_count < command->least ? "few" : o.argument_count > command->most ? "many" : NULL;
    const char *form = command->id == SAMPLE ? "MODEL --prompt TEXT" : command->arguments;
    if (too) fail_usage("too %s arguments; the form is: %s %s", too, typed_as(command), form);
    if (o.given.steps && o.given.minutes) fail_usage("give --steps or --minutes, not both");
    if (o.tokenizer && o.vocab) fail_usage("give --tokenizer to use one or --vocab to train one, not both");
    if (o.command != BENCH && o.vocab && o.vocab < 257) fail_usage("--vocab must be at least 257, to hold the bytes");
    return o;
}

// A path as a shell would need it.
static const char *quoted(const char *path) {
    if (!path[strcspn(path, " \t\n'\"\\$`&|;<>()*?[]{}#~!")]) return path;
    Bytes text = {0};
    for (const char *c = path; *c; c++) append_format(&text, *c == '\'' ? "'\\'%c" : "%c", *c);
    return format("'%s'", text.data);
}
