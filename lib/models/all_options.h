// Every option of every command, and the Options that hold their values.
#pragma once
#include "../../parts/optimizers.h"
#include "../../parts/shape.h"

// The commands, as bits, and some sets of them. A run's state keeps the options that are marked SAVED, and its model
// those that are marked IN_MODEL.
enum { TRAIN = 1, RESUME = 2, SAMPLE = 4, EVAL = 8, TOKENIZE = 16, EXPORT = 32, COMPARE = 64, BENCH = 128, CHAT = 256 };
enum { WRITING = SAMPLE | CHAT, WORKING = TRAIN | RESUME | WRITING | EVAL | TOKENIZE | BENCH };
enum { SAVED = 512, RECIPE = TRAIN | SAVED, STEP = RECIPE | BENCH };
enum { IN_MODEL = 1024, READING = RECIPE | IN_MODEL | EVAL | TOKENIZE | SAMPLE };
enum { MANY = 1 << 30, MOST_STEPS = 1000000000 };

// The columns are those of SHAPE_OPTIONS.
// clang-format off
#define OTHER_OPTIONS(X) \
    X(preset, String, NULL, 0, 0, STEP, "auto|minute|coffee|night|sprint|record", \
      "auto fits everything to the text, the machine and --minutes (default 1); the others are fixed recipes " \
      "(default: auto; minute if you give --steps, --like, --optimizer or the model's shape)") \
    X(rotary_share, double, "1", 0, 1, STEP, "X", "of each head, that rotary positions turn") \
    X(like, String, NULL, 0, 0, TRAIN | BENCH, "gptj|palm|llama", "takes the shape options from that model") \
    X(batch, long, "12", 1, 1 << 20, STEP, "N", "sequences in a batch") \
    X(accumulate, long, "1", 1, 65536, STEP, "N", "batches in a step") \
    X(steps, long, "2000", 1, MOST_STEPS, RECIPE | RESUME | BENCH, "N", "steps in all") \
    X(minutes, double, NULL, 1e-4, 1e6, RECIPE | RESUME, "M", "minutes in all, in place of --steps") \
    X(optimizer, Choice, "adamw", 0, 0, STEP | IN_MODEL, optimizer_names, "how gradients become updates") \
    X(muon_rounds, long, "5", 1, 20, STEP, "N", "of Newton-Schulz, in each step of Muon") \
    X(lr, double, NULL, 1e-12, 1e30, RECIPE, "X", "peak learning rate (default: to suit the width and optimizer)") \
    X(embedding_boost, double, NULL, 1e-6, 1e6, RECIPE, "X", \
      "a factor on the rate of an untied embedding (default 25; 1 with --init)") \
    X(freeze_head, bool, NULL, 0, 0, RECIPE | BENCH, "", "leave the head as it is, and so a tied embedding too") \
    X(warmup, long, NULL, 0, 1e9, RECIPE, "N", "steps over which the rate rises (default: a tenth of the run)") \
    X(cooldown, double, "0.5", 0, 1, RECIPE, "X", "share of the run over which the rate falls to zero") \
    X(beta2, double, "0.95", 0, 0.99999, RECIPE, "X", "AdamW's memory of squared gradients") \
    X(weight_decay, double, "0.1", 0, 100, RECIPE, "X", "pull of the matrices towards zero") \
    X(clip, double, "1", 0, 1e9, RECIPE, "X", "largest gradient norm; 0 is no limit") \
    X(dropout, double, NULL, 0, 0.99, STEP, "X", "share of activations dropped (default 0; 0.1 past 10 passes)") \
    X(negatives, long, NULL, 0, 1e9, STEP, "N", "trains the softmax on its targets and N other ids; 0 is all of them") \
    X(ngram_lr, double, NULL, 1e-12, 1e30, STEP, "X", "the tables' peak rate (default: lower as the text repeats)") \
    X(ngram_dropout, double, NULL, 0, 0.99, STEP, "X", "share of their rows dropped (default: more as it repeats)") \
    X(seed, long, "1", 0, 9e15, RECIPE | WRITING, "N", "the same seed gives the same result") \
    X(precision, Choice, "auto", 0, 0, STEP, "fp32|bf16|int16|int8|mixed|auto", \
      "of the products in matmuls; auto is the fastest on this CPU that loses nothing") \
    X(val, String, NULL, 0, 0, TRAIN | RESUME | EVAL, "TEXT", "held-out text, in place of a tenth of the text") \
    X(tokenizer, String, NULL, 0, 0, RECIPE | TOKENIZE, "PATH", "a byte-level BPE to use (default: bytes)") \
    X(split, Choice, "spread", 0, 0, RECIPE, "end|spread|none", \
      "whether that tenth is the last, comes from all over, or is trained on too") \
    X(text_share, double, "1", 1e-9, 1, RECIPE, "X", "of the rest that is trained on, taken from all over") \
    X(shuffle, bool, NULL, 0, 0, RECIPE, "", "train on the documents in a random order") \
    X(field, String, NULL, 0, 0, READING, "NAME", \
      "the column or JSON field with the text; A,B joins two (default: text, or else a conversation)") \
    X(turns, String, NULL, 0, 0, READING, "USER,ASSISTANT", \
      "the columns or fields that make a record a conversation; SYSTEM may come first") \
    X(lines, bool, NULL, 0, 0, READING, "", "each line is a document") \
    X(raw, bool, NULL, 0, 0, READING, "", "take bytes exactly as they are") \
    X(decode, bool, NULL, 0, 0, TOKENIZE, "", "turn ids back into text") \
    X(out, String, NULL, 0, 0, TRAIN | TOKENIZE, "PATH", "the run folder (default: new in runs/), or the tokenizer") \
    X(label, String, NULL, 0, 0, RECIPE | IN_MODEL, "NAME", "the run's name in tables and pictures") \
    X(init, String, NULL, 0, 0, RECIPE, "MODEL", "start from this model's weights") \
    X(rehearse, double, NULL, 0, 0.9, RECIPE, "SHARE", \
      "in tuning on answers, the share of each step for what the model could already say; 0 is none") \
    X(eval_every, long, NULL, 1, 1e9, RECIPE, "N", "steps between evaluations (default: a tenth, from 10 to 500)") \
    X(sample_every, long, "0", 0, 1e9, RECIPE | RESUME, "N", "steps between samples; 0 is only at the end") \
    X(save_every, long, "0", 0, 1e9, RECIPE | RESUME, "N", "steps between saves, besides one in two minutes") \
    X(stats, bool, NULL, 0, 0, RECIPE | RESUME, "", "at each evaluation, add every tensor's sizes to stats.csv and .svg") \
    X(prompt, String, NULL, 0, 0, SAMPLE, "TEXT", "the text to go on from") \
    X(prompt_file, String, NULL, 0, 0, SAMPLE, "FILE", "the same from a file; - is standard input") \
    X(interactive, bool, NULL, 0, 0, SAMPLE, "", "go on from each line that is typed") \
    X(system, String, NULL, 0, 0, CHAT, "TEXT", "the system turn (default: the model's own, if it has one)") \
    X(count, long, "1", 1, 1e9, SAMPLE, "N", "samples") \
    X(tokens, long, "500", 0, 1e9, WRITING, "N", "the most tokens to write") \
    X(temperature, double, "0.8", 0, 1000, WRITING, "X", "0 always takes the likeliest token") \
    X(top_k, long, "0", 0, 9e15, WRITING, "N", "choose among the N likeliest tokens; 0 is all") \
    X(top_p, double, "1", 1e-12, 1, WRITING, "X", "choose among the likeliest tokens that add up to X") \
    X(min_p, double, "0", 0, 1, WRITING, "X", "choose among tokens at least X times as likely as the likeliest") \
    X(repeat_penalty, double, "1", 0.01, 100, WRITING, "X", "lowers the logits of the last 64 tokens by this factor") \
    X(stop, String, NULL, 0, 0, WRITING, "TEXT", "end just before this text; it may be given again") \
    X(draft, String, NULL, 0, 0, WRITING, "MODEL", "a smaller model that proposes tokens, for speed") \
    X(next, bool, NULL, 0, 0, SAMPLE, "", "list the ten likeliest next tokens, and write nothing") \
    X(against, String, NULL, 0, 0, SAMPLE, "TEXT", "also say how much of what it writes is in this text") \
    X(held_out, bool, NULL, 0, 0, EVAL, "", "TEXT is the run's own, given again: score what it held out of that") \
    X(per_token, String, NULL, 0, 0, EVAL, "FILE", "write each token and its loss, as CSV") \
    X(attention, String, NULL, 0, 0, SAMPLE, "FILE", "draw each head's attention over the prompt, as SVG") \
    X(hf, String, NULL, 0, 0, EXPORT, "FOLDER", "write a Hugging Face folder") \
    X(gguf, String, NULL, 0, 0, EXPORT, "FILE", "write a GGUF file") \
    X(small, String, NULL, 0, 0, EXPORT, "FOLDER", "write a folder to send, with the n-gram tables in 4 bits") \
    X(half, bool, NULL, 0, 0, EXPORT, "", "give --hf and --gguf 16-bit weights") \
    X(best_over, String, NULL, 0, 0, COMPARE, "OPTION", "take each group at its own best value of this, such as lr") \
    X(scaling, bool, NULL, 0, 0, COMPARE, "", "fit a scaling law to runs of several sizes and lengths") \
    X(csv, bool, NULL, 0, 0, COMPARE, "", "print CSV") \
    X(svg, String, NULL, 0, 0, COMPARE, "FILE", "draw the curves") \
    X(profile, bool, NULL, 0, 0, BENCH, "", "show the time of each kind of operation") \
    X(json, bool, NULL, 0, 0, SAMPLE | EVAL | COMPARE | BENCH, "", "print JSON") \
    X(threads, long, NULL, 1, 1024, WORKING, "N", "threads (default: one for each core)")
// clang-format on

enum { SPLIT_END, SPLIT_SPREAD, SPLIT_NONE };

#define WAS_GIVEN(name, ...) Origin name;
typedef struct {
    union { // o.layers is o.shape.layers
        Shape shape;
        struct {
            SHAPE_OPTIONS(OPTION_FIELD)
        };
    };
    OTHER_OPTIONS(OPTION_FIELD)
    struct {
        SHAPE_OPTIONS(WAS_GIVEN) OTHER_OPTIONS(WAS_GIVEN)
    } given;

    int command;
    const char **stops; // every --stop
    long stop_count;
    const char **arguments; // what is neither the command nor an option
    long argument_count;
} Options;

#define ROW(name, type, ...) {#name, TYPE_##type, __VA_ARGS__, offsetof(Options, name), offsetof(Options, given.name)},
static const Option all_options[] = {SHAPE_OPTIONS(ROW) OTHER_OPTIONS(ROW)};
#define EACH_OPTION(each) for (const Option *each = all_options; each < all_options + COUNT(all_options); each++)

// Such an option's value can be read from a Shape as well as from Options, which start with one.
static bool is_in_shape(const Option *option) { return option->value_at < sizeof(Shape); }

// By its field, as in "kv_heads", or its flag, as in "--kv-heads". NULL if there is none.
static const Option *find_option(const char *name) {
    EACH_OPTION (option) {
        if (same(name, option->field)) return option;
        if (*name == '-' && option->commands && same(name, flag_of(option))) return option;
    }
    return NULL;
}

// An option's value as it would be typed, with "0" for none.
static const char *text_of(const Options *o, const char *field) {
    const char *text = option_text(o, find_option(field));
    return text ? text : "0";
}

static const char *shape_text(Shape s, const char *field) { return text_of(&(Options){.shape = s}, field); }

static Options default_options(void) {
    Options o = {.command = TRAIN};
    EACH_OPTION (option)
        if (option->initial) set_option(&o, option, option->initial);
    memset(&o.given, 0, sizeof o.given);
    return o;
}

// Sets one of a table's settings, or a list of them like "layers=2 width=64", unless it has been given already.
static void suggest_setting(Options *o, Setting s) {
    const Option *option = find_option(s.name);
    if (!option) fail("there is no option %s", s.name);
    if (!*was_given(o, option)) set_option(o, option, s.value);
}

static void suggest(Options *o, const char *list) {
    EACH_SETTING (s, list) suggest_setting(o, s);
}

// RoPE turns whole pairs, and at least one.
static long rotated_for(long head_size, double share) {
    if (share == 1) return head_size;
    long pairs = head_size * share / 2 + 1e-9;
    return share ? MIN(head_size, 2 * MAX(1, pairs)) : 0;
}

// Fills in the sizes that were left out, which follow from the others.
static Shape complete_shape(const Options *o) {
    Shape s = o->shape;
    if (!s.vocab) s.vocab = 257;
    if (!s.ffn && !o->given.ffn) // three matrices of 8/3 weigh as much as two of 4
        s.ffn = s.activation == SWIGLU ? 32 * MAX(1, lround((double)s.width * 8 / 3 / 32)) : 4 * s.width;
    if (s.ngrams == 1) s.ngram_rows = 0;
    if (s.ngrams > 1 && !s.ngram_rows) s.ngram_rows = 1 << 16;
    if (!s.kv_heads) s.kv_heads = s.heads;
    if (!s.head_size) s.head_size = s.width / s.heads;
    if (!s.rotated && !o->given.rotated) s.rotated = rotated_for(s.head_size, o->rotary_share);
    return s;
}

// The shape that a list like "layers=2 width=64" describes, with the defaults for the rest.
static Shape shape_of(const char *list) {
    Options o = default_options();
    suggest(&o, list);
    return complete_shape(&o);
}
