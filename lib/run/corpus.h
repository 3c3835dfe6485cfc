// The text of a run: read, split, turned into tokens, and remembered for a resume.
#pragma once
#include "../models/saved.h"
#include "../tokenizer/bpe_trainer.h"
#include "../text/split.h"
#include "run.h"

// A path as JSON: absolute, so that a resume finds it from anywhere, or null for a pipe.
static char *describe_source(const char *given, bool *piped) {
    char *path = same(given, "-") ? NULL : realpath(given, NULL);
    if (path && (is_plain_file(path) || is_folder(path))) return as_json(path);
    *piped = true;
    return "null";
}

typedef struct {
    Bytes text, held_out;
    bool conversations, had_records;
} Corpus;

static Corpus read_corpus(const Run *run) {
    const Options *o = &run->options;
    Reading reading = reading_for(o, &run->lm.tokenizer);
    if (run->reading >= 3) reading.left_out = o->val;
    Bytes text = read_text(&reading, o->arguments, o->argument_count);
    reading.left_out = NULL;
    Bytes held_out = o->val ? read_text(&reading, &o->val, 1) : (Bytes){0};
    return (Corpus){text, held_out, reading.conversations, reading.had_records};
}

static Bytes split_off(const Run *run, Bytes *text, bool conversations) {
    long split = run->options.split;
    if (split == SPLIT_NONE) return (Bytes){allocate(1, 1)};
    SCOPED Fingerprint known = read_fingerprint(run->trained_before);
    bool is_tiny = text->size < 10000 && run->reading >= 3 && !known.limit; // one passage could be a third of it
    if (split == SPLIT_SPREAD && !is_tiny) return split_spread(text, conversations, &known);

    Bytes held_out = split_end(text, conversations);
    if (!run->step && split == SPLIT_END) notice_poor_split(text, &held_out);
    return held_out;
}

static void split_corpus(Run *run, Corpus *c) {
    if (!run->options.val) c->held_out = split_off(run, &c->text, c->conversations);
    uint64_t sum = checksum(checksum(0, c->text.data, c->text.size), c->held_out.data, c->held_out.size);
    run->text_checksum = hexadecimal(sum);
    require_ranks_agree(key_for(0, run->text_checksum), "read different text (a pipe reaches only rank 0)");
}

// Where the text came from, as {"text": [PATH, ...], "val": [PATH]}.
static void remember_sources(Run *run) {
    const Options *o = &run->options;
    Bytes json = {0};
    append_format(&json, "{\"text\":[");
    for (long i = 0; i < o->argument_count; i++)
        append_format(&json, "%s%s", i ? "," : "", describe_source(o->arguments[i], &run->text_piped));
    if (o->val) append_format(&json, "],\"val\":[%s", describe_source(o->val, &run->val_piped));
    run->sources = append_format(&json, "]}");
}

// The text is split before it is tokenized, so a new tokenizer learns nothing from the held-out part.
static void encode_corpus(Run *run, Corpus *c, bool is_new) {
    const Options *o = &run->options;
    remember_sources(run);
    if (o->text_share < 1) thin_text(&c->text, o->text_share);
    run->trained = saved_fingerprint(&c->text, run->trained_before);
    if (o->shuffle) shuffle_documents(&c->text);
    if (is_new && o->vocab) run->lm.tokenizer = train_tokenizer(c->text.data, c->text.size, o->vocab, c->conversations);

    // A migrated run may find conversations where it once read plain text. Its model has no tokens for their marks, so
    // it goes on learning them as text.
    if (!is_new && id_of_added(&run->lm.tokenizer, TURN_END) < 0) c->conversations = false;
    if (c->conversations) prepare_for_chat(&run->lm);
    if (holds_out(run)) run->held_out = encode_documents(&run->lm, &c->held_out);
    run->text = encode_documents(&run->lm, &c->text);
    if (!c->conversations) return;
    mark_replies(&run->text, &run->lm.tokenizer);
    mark_replies(&run->held_out, &run->lm.tokenizer);
}

// The least context that holds each of the run's conversations.
static long whole_conversations(const Run *run) {
    const Tokenizer *tokenizer = &run->lm.tokenizer;
    return MAX(context_for_conversations(&run->text, tokenizer), context_for_conversations(&run->held_out, tokenizer));
}

// Once the context is known, conversations get their windows.
static void cut_corpus(Run *run) {
    const Options *o = &run->options;
    if (!run->text.counts) return;
    long cuts = cut_conversations(&run->text, &run->lm.tokenizer, o->context);
    cuts += cut_conversations(&run->held_out, &run->lm.tokenizer, o->context);
    notice_cuts(cuts, o->context, whole_conversations(run));
    if (!run->text.window_count || !scored_text(run)->window_count)
        fail("%s is too short: it needs a conversation to train on, and one to hold out unless you give --split none",
             o->arguments[0]);
}

// The held-out text must fill a window too, unless the split is auto's, whose model must not depend on it.
static long longest_context(const Run *run) {
    if (run->text.counts) return MANY;
    bool any_will_do = run->options.split == SPLIT_SPREAD && run->held_out.count > 1;
    return (any_will_do ? run->text.count : MIN(run->text.count, scored_text(run)->count)) - 1;
}

static void require_enough_text(Run *run) {
    Options *o = &run->options;
    long longest = longest_context(run);
    if (o->init && !o->given.context && longest >= 8) o->context = MIN(o->context, longest);

    const char *name = o->val && run->held_out.count < run->text.count ? o->val : o->arguments[0];
    const char *cure = longest > 0 ? format("--context %ld would do", longest) : "no --context would do";
    if (o->context > longest)
        fail("%s is too short: it gives %ld tokens to train on and %ld to hold out, and needs %ld of each; %s", name,
             run->text.count, run->held_out.count, o->context + 1, cure);
}

// The token that a sample without a prompt goes on from: <|endoftext|> if the text has documents, else a line's end.
static int find_start_token(const Run *run) {
    const Tokenizer *tokenizer = &run->lm.tokenizer;
    int line_end = -1;
    if (run->text.counts) return id_of_added(tokenizer, TURN_START);
    if (id_of_role(tokenizer, PREFIX_TOKEN) >= 0) return id_of_role(tokenizer, PREFIX_TOKEN);
    for (long i = 0; i < MIN(run->text.count, 1000000); i++) {
        int id = token_at(&run->text, i);
        if (is_end_token(&run->lm, id)) return id;
        if (line_end < 0 && tokenizer->pieces[id].data[tokenizer->pieces[id].size - 1] == '\n') line_end = id;
    }
    return line_end < 0 ? token_at(&run->text, 0) : line_end;
}
