// From the command line to Options, with the help and the refusals.
#pragma once
#include "../base/files.h"
#include "../run/presets.h"

// clang-format off
static const struct Command {
    int id;
    const char *name, *arguments;
    long least, most; // arguments
    const char *help;
} commands[] = {
    {TRAIN,    "",         "TEXT...",       1, MANY, "train on files, folders, or - for standard input"},
    {RESUME,   "resume",   "RUN [TEXT...]", 1, MANY, "go on with a run; give the text if it moved or came from a pipe"},
    {SAMPLE,   "sample",   "MODEL",         1, 1,    "write text"},
    {CHAT,     "chat",     "MODEL",         1, 1,    "talk with a model that was trained on conversations"},
    {EVAL,     "eval",     "MODEL [TEXT...]", 1, MANY, "measure the loss over a text, or over a run's held-out text"},
    {TOKENIZE, "tokenize", "TEXT...",       1, MANY, "print a text's token ids"},
    {EXPORT,   "export",   "MODEL",         1, 1,    "write a model to send, or for transformers or llama.cpp"},
    {COMPARE,  "compare",  "RUN...",        1, MANY, "compare runs, or a folder's, with error bars over their seeds"},
    {BENCH,    "bench",    "",              0, 0,    "time real training steps on random tokens"},
};
// clang-format on

// Whether one starts with the other, or they differ by one slip: a letter more, less, changed or out of turn.
static bool is_near(const char *a, const char *b) {
    for (; *a == *b && *a; a++) b++;
    if (!*a || !*b) return true;
    return same(a + 1, b) || same(a, b + 1) || same(a + 1, b + 1) || (*a == b[1] && a[1] == *b && same(a + 2, b + 2));
}

static char *typed_as(const struct Command *c) { return format("%s%s%s", program, *c->name ? " " : "", c->name); }

// In two columns, within 80.
static void print_entry(const char *name, const char *help, int indent) {
    printf("  %-*s", indent - 2, name);
    if ((int)strlen(name) > indent - 3) printf("\n%*s", indent, "");
    print_wrapped(stdout, help, 80, indent, indent);
}

// Training's options are listed under the first of these that names them; those of Shape go with the shape.
static const char *const HELP_GROUPS[][2] = {{"Most runs need only these", "preset|minutes|steps|out|init|field|lines"},
                                             {"The text", "turns|val|split|text_share|shuffle|vocab|tokenizer|raw"},
                                             {"The model's shape", "like|rotary_share"},
                                             {"The run", "seed|label|eval_every|sample_every|save_every|stats|threads"},
                                             {"Learning"}};

enum { SHAPE_GROUP = 2, LAST_GROUP = COUNT(HELP_GROUPS) - 1 };

static long group_of(const Option *option) {
    for (long group = 0; group < LAST_GROUP; group++)
        if (is_one_of(option->field, HELP_GROUPS[group][1])) return group;
    return is_in_shape(option) ? SHAPE_GROUP : LAST_GROUP;
}

static void print_option(const Option *option, const struct Command *command) {
    const char *initial = option->initial;
    if (command->id & (EVAL | RESUME) && option->type == TYPE_long && initial) initial = "as trained";
    if (command->id == BENCH && same(option->field, "steps")) initial = "as many as take 3 seconds";
    const char *help = initial ? format("%s (default %s)", option->help, initial) : option->help;
    print_entry(format("%s %s", flag_of(option), option->value_name), help, 23);
}

static void print_usage(const struct Command *c) {
    print_entry(format("%s %s", typed_as(c), c->arguments), c->help, 31);
}

static void print_general_help(void) {
    printf("Trains language models on text, on a CPU. Try: %s book.txt --minutes 5\n\n", program);
    for (long i = 0; i < COUNT(commands); i++) print_usage(&commands[i]);
    print_entry(format("%s COMMAND --help", program), "its options; --version describes this build", 31);
    puts("\nMODEL is a run folder or a Hugging Face folder.");
    for (long group = 0; group <= LAST_GROUP; group++) {
        printf("\n%s:\n", HELP_GROUPS[group][0]);
        EACH_OPTION (option)
            if (option->commands & TRAIN && group_of(option) == group) print_option(option, commands);
    }
}

static void print_help(const struct Command *command) {
    if (command->id == TRAIN) print_general_help();
    else {
        print_usage(command);
        puts("\nOptions:");
        EACH_OPTION (option)
            if (option->commands & command->id) print_option(option, command);
    }
    exit(0);
}

// The first word is a command, or else a text. One that looks like neither a path nor an option is a mistyped command.
static const struct Command *find_command(const char *word) {
    const char *hint = "--help lists those";
    for (const struct Command *c = commands + 1; c < commands + COUNT(commands); c++) {
        if (same(word, c->name)) return c;
        if (is_near(word, c->name)) hint = format("the nearest command is \"%s\"", c->name);
    }
    if (*word == '-' || strpbrk(word, "./") || exists(word)) return commands;
    if (same(word, "help")) print_help(commands);
    fail_usage("\"%s\" is neither a file nor a command; %s", word, hint);
}

_Noreturn static void refuse_flag(const char *flag, const struct Command *command, int allowed) {
    Bytes near = {0};
    EACH_OPTION (option)
        if (option->commands & allowed && is_near(flag, flag_of(option))) add_to_list(&near, flag_of(option));
    if (near.size && !find_option(flag)) fail_usage("unknown option %s; the nearest is %s", flag, near.data);
    fail_usage("%s is not an option of %s; see %s --help", flag, *command->name ? command->name : "training",
               typed_as(command));
}

// Takes the option at words[0], and returns how many more words that used. The list ends with NULL.
static int take_option(Options *o, char **words, const struct Command *command) {
    int allowed = command->id == RESUME ? RESUME | SAVED : command->id; // resume checks these against the run's own
    const char *flag = format("%.*s", (int)strcspn(words[0], "="), words[0]), *equals = strchr(words[0], '=');
    const Option *option = find_option(flag);
    if (!option || !(option->commands & allowed)) refuse_flag(flag, command, allowed);
    if (o->val && same(flag, "--val")) fail_usage("--val takes one text; put several in a folder");

    bool takes_value = *option->value_name, takes_next = takes_value && !equals;
    if (!takes_value && equals) fail_usage("%s takes no value", flag);
    if (takes_next && (!words[1] || (*words[1] == '-' && find_option(words[1]))))
        fail_usage("%s needs a value: %s %s", flag, flag, option->value_name);
    set_option(o, option, takes_next ? words[1] : equals ? equals + 1 : "yes");
    if (same(flag, "--stop")) PUSH(o->stops, o->stop_count, o->stop);
    return takes_next;
}

static const char *variable_or(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value ? value : otherwise;
}

// A name like ORG/MODEL that is no path here stands for that model in the cache of Hugging Face's programs.
static const char *from_hub_cache(const char *name) {
    const char *model = strchr(name, '/');
    if (!model || strchr(model + 1, '/') || exists(folder_of(name))) return name;
    const char *cache = variable_or("XDG_CACHE_HOME", in_folder(variable_or("HOME", ""), ".cache"));
    const char *home = variable_or("HF_HOME", in_folder(cache, "huggingface"));
    const char *hub = variable_or("HF_HUB_CACHE", in_folder(home, "hub"));
    const char *folder = format("%s/models--%.*s--%s", hub, (int)(model - name), name, model + 1);

    const char *revision = has_file(folder, "refs/main") ? read_file(in_folder(folder, "refs/main"), 999).data : "";
    folder = format("%s/snapshots/%s", folder, revision);
    if (!has_file(folder, "model.safetensors") || !has_file(folder, "config.json"))
        fail("there is no folder %s. If it is a model on Hugging Face, download it with:\n"
             "  hf download %s --include '*.json' --include model.safetensors",
             name, quoted(name));
    return folder;
}

static Options parse_arguments(int count, char **words) {
    program = words[0];
    if (count < 2) fail_usage("give a text to train on, as in: %s book.txt\nFor more, see %s --help", program, program);
    const struct Command *command = find_command(words[1]);
    Options o = default_options();
    o.command = command->id;
    o.arguments = allocate(count, sizeof(char *));

    bool only_arguments = false;
    for (int i = command->id == TRAIN ? 1 : 2; i < count; i++) {
        const char *word = words[i];
        if (only_arguments || word[0] != '-' || !word[1]) o.arguments[o.argument_count++] = word;
        else if (same(word, "--")) only_arguments = true;
        else if (same(word, "--help") || same(word, "-h")) print_help(command);
        else if (same(word, "--version")) return (Options){0};
        else i += take_option(&o, words + i, command);
    }

    char *form = format("%s %s", typed_as(command), command->id == SAMPLE ? "MODEL --prompt TEXT" : command->arguments);
    if (o.argument_count < command->least) fail_usage("too few arguments; the form is: %s", form);
    if (o.argument_count > command->most)
        fail_usage("too many arguments (quote one with spaces); the form is: %s", form);
    if (o.given.steps && o.given.minutes) fail_usage("give --steps or --minutes, not both");
    if (o.val && o.split == SPLIT_NONE) fail_usage("give --val to hold a text out or --split none not to, not both");
    if (o.tokenizer && o.vocab) fail_usage("give --tokenizer to use one or --vocab to train one, not both");
    if (o.command != BENCH && o.vocab && o.vocab < 257) fail_usage("--vocab must be at least 257, to hold the bytes");
    if (o.init) o.init = from_hub_cache(o.init);
    if (!o.preset) o.preset = usual_preset(&o);
    return o;
}
