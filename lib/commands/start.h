// train TEXT...: from options and text to a run that is ready for its first step.
#pragma once
#include "../run.h"
#include "../text/bpe_trainer.h"
#include "import.h"

static bool heads_fit(long width, long heads) { return width % (POS == ROTARY ? 2 * heads : heads) == 0; }

// Fills in the shape options that were left out, and refuses a shape that cannot be built.
static Shape shape_from_options(Options *o) {
    bool chose_heads = o->given.heads;
    apply_preset(o);
    while (!chose_heads && o->heads > 1 && !heads_fit(o->width, o->heads)) o->heads--;
    if (!heads_fit(o->width, o->heads)) {
        Bytes cure = {0};
        append_format(&cure, "try --width %ld", round_up(o->width, POS == ROTARY ? 2 * o->heads : o->heads));
        for (long heads = 1, found = 0; heads <= 32; heads++)
            if (heads_fit(o->width, heads)) append_format(&cure, "%s%ld", found++ ? ", " : " or --heads ", heads);
        const char *even = POS == ROTARY ? " of an even size, which rotary positions need" : "";
        fail_usage("--width %ld does not divide into %ld heads%s; %s", o->width, o->heads, even, cure.data);
    }
    if (MIXER != ATTENTION && o->window) fail_usage("--window needs MIXER=attention");
    if (!o->ffn) o->ffn = 4 * o->width;
    Shape s = {.layers = o->layers, .heads = o->heads, .width = o->width, .ffn = o->ffn, .context = o->context};
    s.vocab = o->vocab ? o->vocab : 257, s.window = o->window;
    return complete_shape(s);
}

// With the text, and a second copy of the weights: a run ends by loading the best ones beside the latest.
static double training_bytes(const Run *run, Shape shape) {
    double best = run->options.command == BENCH ? 0 : bytes_needed(shape, 1, 1, EVALUATING);
    double text = (double)(run->text.count + run->held_out.count) * run->text.id_bytes;
    return bytes_needed(shape, divide_up(run->options.batch, rank_count), run->options.context, TRAINING) + best + text;
}

static void require_training_memory(const Run *run, Shape shape) {
    require_memory(training_bytes(run, shape), "training", "try a smaller --batch, --context, --width or --layers");
}

static bool is_large(const Run *run) { return run->lm.model.parameters > 10000000; } // a step may take seconds

// --init: the model brings its shape and tokenizer, and a gentler recipe.
static void adopt_model(Run *run) {
    Options *o = &run->options;
    if (o->given.preset || o->vocab) fail_usage("--init has its own shape and tokenizer; give no --preset or --vocab");
    run->lm = open_model(o->init, true);
    Shape s = run->lm.model.shape;
    Options typed = *o;
    o->layers = s.layers, o->heads = s.heads, o->width = s.width, o->ffn = s.ffn, o->window = s.window;
    o->context = MIN(s.context, o->given.context ? o->context : is_large(run) ? 128 : 256);
    EACH_OPTION (option) {
        const char *given = option_text(&typed, option), *found = option_text(o, option);
        if (*was_given(o, option) && !same(given, found))
            fail_usage("%s %s contradicts --init, whose model has %s", flag_of(option), given, found);
    }
    Tokenizer named = o->tokenizer ? load_tokenizer(o->tokenizer) : run->lm.tokenizer;
    if (tokenizer_checksum(&named) != tokenizer_checksum(&run->lm.tokenizer))
        fail_usage("--tokenizer %s is not the one that --init's model was trained with", o->tokenizer);
    if (!o->given.batch) o->batch = is_large(run) ? 4 : 12;
    if (!o->given.steps) o->steps = is_large(run) ? 100 : 500;
}

// A path as JSON: absolute, so that a resume finds it from anywhere, or null for a pipe.
static char *describe_source(const char *given, bool *piped) {
    char *path = same(given, "-") ? NULL : realpath(given, NULL);
    struct stat info;
    if (path && !stat(path, &info) && (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode))) return as_json(path);
    *piped = true;
    return "null";
}

// The text is split before it is tokenized, so a new tokenizer learns nothing from the held-out part.
static void load_text(Run *run, bool learn_tokenizer) {
    const Options *o = &run->options;
    Bytes text = read_text(o->arguments, o->argument_count, o->field, o->raw);
    Bytes held_out = o->val ? read_text(&run->options.val, 1, o->field, o->raw) : split_held_out(&text);
    run->text_checksum = hexadecimal(checksum(checksum(0, text.data, text.size), held_out.data, held_out.size));
    require_ranks_agree(key_for(0, run->text_checksum), "read different text (a pipe reaches only rank 0)");
    Bytes json = {0};
    for (long i = 0; i < o->argument_count; i++)
        append_format(&json, "%s%s", i ? "," : "{\"text\":[", describe_source(o->arguments[i], &run->text_piped));
    if (o->val) append_format(&json, "],\"val\":[%s", describe_source(o->val, &run->val_piped));
    run->sources = append_format(&json, "]}");
    if (learn_tokenizer) run->lm.tokenizer = train_tokenizer(text.data, text.size, o->vocab);
    run->held_out = encode_and_free(&run->lm.tokenizer, &held_out);
    run->text = encode_and_free(&run->lm.tokenizer, &text);
}

static void require_enough_text(Run *run) {
    Options *o = &run->options;
    long longest = MIN(run->text.count, run->held_out.count) - 1;
    if (o->init && !o->given.context && longest >= 8) o->context = MIN(o->context, longest);
    const char *name = o->val && run->held_out.count < run->text.count ? o->val : o->arguments[0];
    const char *cure = longest > 0 ? format("--context %ld would do", longest) : "no --context would do";
    if (o->context > longest)
        fail("%s is too short: it gives %ld tokens to train on and %ld to hold out, and needs %ld of each; %s", name,
             run->text.count, run->held_out.count, o->context + 1, cure);
}

// What the text has before a fresh start: <|endoftext|> if it has documents, else the end of a line.
static int find_start_token(const Run *run) {
    const Tokenizer *tokenizer = &run->lm.tokenizer;
    int line_end = -1;
    for (long i = 0; i < MIN(run->text.count, 1000000); i++) {
        int id = token_at(&run->text, i);
        if (id == tokenizer->end_of_text) return id;
        if (line_end < 0 && tokenizer->pieces[id].data[tokenizer->pieces[id].size - 1] == '\n') line_end = id;
    }
    return line_end < 0 ? token_at(&run->text, 0) : line_end;
}

static double passes_over_text(const Run *run, long steps) {
    return (double)steps * (double)step_tokens(&run->options) / (double)run->text.count;
}

static void complete_recipe(Run *run) {
    Options *o = &run->options;
    bool timed = o->minutes > 0;
    double usual_rate = same(o->optimizer, "muon") ? 0.02 : fmin(0.008, 0.003 * 128 / (double)o->width);
    if (o->init) usual_rate /= 6; // trained weights want gentler steps, and long-trained ones gentler still
    if (o->init && is_large(run)) usual_rate = fmin(usual_rate, same(o->optimizer, "muon") ? 5e-4 : 1e-4);
    if (!o->lr) o->lr = usual_rate;
    if (!o->given.dropout && !timed && passes_over_text(run, o->steps) > 10) o->dropout = 0.1;
    o->given.dropout = true; // so that it is saved even as 0
    if (!o->eval_every) o->eval_every = timed ? (o->init ? 20 : 100) : MAX(10, MIN(500, divide_up(o->steps, 10)));
    long between = timed ? o->eval_every : MIN(o->eval_every, o->steps);
    long affordable = (long)(SUBSET_SHARE * (double)(between * step_sequences(o)));
    run->subset_windows = MAX(MIN(4, step_sequences(o)), MIN(divide_up(100000, o->context), affordable));
}

// Of each tensor's first row, which tells two models apart.
static uint64_t weights_checksum(const Model *m) {
    uint64_t sum = 0;
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        sum = checksum(sum, t->value.data, t->value.columns * (long)sizeof(real));
    return sum;
}

// Ranks exchange only gradients, so all else must be the same from the start.
static void require_same_run_on_ranks(const Run *run) {
    uint64_t sum = weights_checksum(&run->lm.model) +
                   key_for(tokenizer_checksum(&run->lm.tokenizer) + run->step, describe_switches());
    EACH_OPTION (option)
        if (option->commands & SAVED && option_text(&run->options, option))
            sum = key_for(key_for(sum, option->field), option_text(&run->options, option));
    require_ranks_agree(sum, "differ in their options, switches, tokenizer or weights; give each the same");
}

static Run start_run(const Options *options) {
    Run run = {.options = *options, .best_loss = INFINITY, .clock_start = now()};
    Options *o = &run.options;
    if (o->out && !this_rank && is_folder(o->out)) require_no_run(o->out);
    if (o->out && !this_rank) require_writable(o->out);
    for (long i = 0; i < o->argument_count && !this_rank; i++) {
        const char *text = o->arguments[i];
        if (o->out && lies_under(o->out, text) && holds_something(o->out)) // a resume would skip it as a run folder
            fail("--out %s is part of the text; choose a new folder", o->out);
        if (o->val && lies_under(o->val, text))
            notice("warning: --val %s is also trained on, so it is not held out", o->val);
    }
    if (o->init) adopt_model(&run);
    else run.lm.tokenizer = o->tokenizer ? load_tokenizer(o->tokenizer) : byte_tokenizer();
    Shape shape = o->init ? run.lm.model.shape : shape_from_options(o);
    require_training_memory(&run, shape); // before the text is read, and again once its size is known
    load_text(&run, o->vocab);
    require_enough_text(&run);
    if (!o->init) shape.vocab = run.lm.tokenizer.size;
    require_training_memory(&run, shape);
    if (!o->init) run.lm.model = new_model(shape, true), initialise(&run.lm.model, o->seed);
    else run.init_checksum = hexadecimal(weights_checksum(&run.lm.model));
    run.lm.start_token = find_start_token(&run);
    complete_recipe(&run);
    allocate_training(&run);
    require_same_run_on_ranks(&run);
    create_run_folder(&run);
    return run;
}
