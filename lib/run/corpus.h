// The text of a run: read, split, turned into tokens, and remembered for a resume.
#pragma once
#include "../tokenizer/bpe_trainer.h"
#include "lessons.h"
#include "run.h"

typedef struct {
    Bytes text, held_out;
    Reading reading;
    Fingerprint seen;     // what the model had seen before this run
    const char *checksum; // of both texts, once they are split
} Corpus;

// `s` is the run's state so far. Its `reading` is the format version under which the run began.
static Corpus read_corpus(const Options *o, const Tokenizer *tokenizer, const State *s) {
    Corpus c = {.reading = reading_for(o, tokenizer)};
    c.reading.left_out = s->reading >= 3 ? o->val : NULL;
    c.reading.takes_all = s->reading < FORMAT_VERSION;
    c.reading.inherited = s->text_checksum;
    c.reading.expected = s->file_checksums;
    c.text = read_text(&c.reading, o->arguments, o->argument_count);
    c.reading.left_out = NULL;
    if (o->val) c.held_out = read_text(&c.reading, &o->val, 1);

    c.seen = fingerprint_for(s->seen_before, c.text.size);
    add_older_passages(&c.seen, s->trained_before, &c.text, true);
    return c;
}

// The text is split before it is tokenized, so a new tokenizer learns nothing from the held-out part.
static void split_corpus(Corpus *c, const Options *o, const State *s) {
    bool is_older = s->reading < FORMAT_VERSION, conversations = c->reading.conversations;
    if (o->val && o->split == SPLIT_SPREAD && !is_older) {
        Fingerprint held = finder_of_copies(c->text.size + c->held_out.size);
        add_documents(&held, &c->held_out);
        remove_copies(&c->text, held);
    }
    if (!o->val && o->split == SPLIT_END) c->held_out = split_end(&c->text, conversations);
    if (!o->val && o->split == SPLIT_SPREAD)
        c->held_out = is_older ? older_split(&c->text, conversations, s->trained_before, s->reading)
                               : split_spread(&c->text, &c->seen);

    append(&c->held_out, "", 0);
    c->checksum = hexadecimal(checksum(checksum(0, c->text.data, c->text.size), c->held_out.data, c->held_out.size));
    require_ranks_agree(key_for(0, c->checksum), "read different text (a pipe reaches only rank 0)");
}

static bool is_piped(const char *path) { return same(path, "-") || !(is_plain_file(path) || is_folder(path)); }

// A path as JSON: absolute, so that a resume finds it from anywhere; null for a pipe; its bytes if it is not UTF-8.
static char *describe_source(const char *given) {
    char *path = is_piped(given) ? NULL : realpath(given, NULL);
    if (!path || !strstr(as_json(path), "\uFFFD")) return path ? as_json(path) : "null";
    Bytes list = {0};
    for (; *path; path++) add_to_list(&list, format("%d", (unsigned char)*path));
    return format("[%s]", list.data);
}

// Where the text came from, as {"text": [PATH, ...], "val": [PATH]}.
static char *describe_sources(const Options *o) {
    Bytes text = {0};
    for (long i = 0; i < o->argument_count; i++) add_to_list(&text, describe_source(o->arguments[i]));
    return format("{\"text\":[%s]%s}", text.data, o->val ? format(",\"val\":[%s]", describe_source(o->val)) : "");
}

// The most tokens in a joined chat. A resume finds the same, since the planner makes the context no shorter.
static long lesson_tokens(const Learner *l) {
    return MIN(LESSON_TOKENS, l->options.given.context == GIVEN ? l->options.context : l->lm.model.shape.context);
}

// Lessons that are made of the text take its place.
static void give_lessons(Run *run, Corpus *c) {
    const Learner *l = &run->learner;
    const Tokenizer *tokenizer = &l->lm.tokenizer;
    Bytes system = system_turn(tokenizer->template, NULL);
    Pairs given = pairs_in(c->text.data, system);
    run->reordered = reordered_pairs(given, system);
    if (!holds_out(&l->options)) c->held_out = c->text;

    Lessons lessons = {tokenizer, system, lesson_tokens(l) - count_tokens(tokenizer, system), l->options.seed};
    c->text = make_lessons(&lessons, given, pairs_in(run->state.rehearsed, system), l->options.rehearse);
}

// Gives the run its tokens, and its state all that it says of the text. `ids` is the size of a BPE to learn, or 0.
static void encode_corpus(Run *run, Corpus *c, long ids) {
    const Options *o = &run->learner.options;
    LanguageModel *lm = &run->learner.lm;
    State *s = &run->state;
    if (o->text_share < 1) thin_text(&c->text, o->text_share);
    add_documents(&c->seen, &c->text);
    s->seen = saved_fingerprint(&c->seen);
    s->sources = describe_sources(o);
    s->text_checksum = c->checksum;
    s->file_checksums = c->reading.checksums.data;
    s->scored = hexadecimal(checksum(0, c->held_out.data, c->held_out.size));

    // A spread split chooses only what is unseen. The others are the user's choice.
    add_older_passages(&c->seen, s->trained_before, &c->held_out, false);
    double known = o->val || o->split == SPLIT_END ? known_share(&c->seen, &c->held_out) : 0;
    if (known && !s->step)
        notice("warning: the model is or was trained on %.0f%% of the text that is held out, so its loss will look too "
               "good",
               ceil(100 * known));

    bool conversations = c->reading.conversations;
    if (o->shuffle) shuffle_documents(&c->text);
    if (ids) lm->tokenizer = train_tokenizer(c->text.data, c->text.size, ids, conversations);
    if (conversations) prepare_for_chat(lm);
    if (o->given.rehearse) give_lessons(run, c);
    run->held_out = encode_documents(lm, c->held_out, conversations);
    run->learner.text = encode_documents(lm, c->text, conversations);
    if (o->given.rehearse) run->learner.text.passes = LESSON_PASSES;
}

// The least context that holds each of the run's conversations; 0 if it has none.
static long longest_conversation(const Run *run) {
    const Learner *l = &run->learner;
    if (!l->text.counts) return 0;
    long longest = MAX(context_for_conversations(&l->text, &l->lm.tokenizer), l->text.passes ? lesson_tokens(l) : 0);
    return MAX(longest, context_for_conversations(&run->held_out, &l->lm.tokenizer));
}

// The longest context that the text can fill. Of a last tenth, as of the training text, it must fill one window.
static long longest_context(const Run *run) {
    const Learner *l = &run->learner;
    if (l->text.counts) return MANY;
    bool any_will_do = !holds_out(&l->options) || (l->options.split == SPLIT_SPREAD && run->held_out.count > 1);
    return (any_will_do ? l->text.count : MIN(l->text.count, run->held_out.count)) - 1;
}

// Once the context is known, conversations get their windows, and a text that is too short for it is refused.
static void cut_corpus(Run *run) {
    Learner *l = &run->learner;
    const Options *o = &l->options;
    long longest = longest_context(run);
    const char *name = o->val && run->held_out.count < 2 ? o->val : o->arguments[0];
    const char *cure = longest > 0 ? format("--context %ld would do", longest) : "no --context would do";
    if (o->context > longest)
        fail("%s is too short: it gives %ld tokens to train on and %ld to hold out, and a window needs %ld; %s", name,
             l->text.count, run->held_out.count, o->context + 1, cure);

    if (l->text.counts) {
        long cuts = cut_conversations(&l->text, &l->lm.tokenizer, o->context);
        if (l->text.passes) {
            drop_covered_windows(&l->text, o->context);
            cuts = 0; // each would count once for every pass
        }
        cuts += cut_conversations(&run->held_out, &l->lm.tokenizer, o->context);
        notice_cuts(cuts, o->context, longest_conversation(run));
        if (!l->text.window_count || (holds_out(o) && !run->held_out.window_count))
            fail("%s is too short: it needs a conversation to train on, and one to hold out unless you give --split "
                 "none",
                 name);
    }
}

// The token that a sample without a prompt goes on from: <|endoftext|> if the text has documents, else a line's end.
static int find_start_token(const Learner *l) {
    const Tokenizer *tokenizer = &l->lm.tokenizer;
    int line_end = -1;
    if (l->text.counts) return id_of_added(tokenizer, TURN_START);
    if (id_of_role(tokenizer, PREFIX_TOKEN) >= 0) return id_of_role(tokenizer, PREFIX_TOKEN);
    for (long i = 0; i < MIN(l->text.count, 1000000); i++) {
        int id = token_at(&l->text, i);
        if (is_end_token(&l->lm, id)) return id;
        if (line_end < 0 && tokenizer->pieces[id].data[tokenizer->pieces[id].size - 1] == '\n') line_end = id;
    }
    return line_end < 0 ? token_at(&l->text, 0) : line_end;
}
