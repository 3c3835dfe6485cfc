// A sample as text: printed while it is written, up to a stop, and safe for a terminal.
#pragma once
#include "sampling.h"

typedef struct {
    Bytes typed;
    int *ids; // with room for what follows. An empty prompt stands for the start token.
    long count;
} Prompt;

static Prompt encode_prompt(const LanguageModel *lm, Bytes typed, long more) {
    const char *prefix = lm->tokenizer.roles[PREFIX_TOKEN];
    Bytes copied = copy_bytes(bytes_of(prefix ? prefix : ""));
    append_bytes(&copied, typed);
    SCOPED Tokens ids = encode_and_free(&lm->tokenizer, copied);
    Prompt prompt = {typed, allocate(ids.count + 1 + more, sizeof(int)), MAX(ids.count, 1)};
    for (long i = 0; i < prompt.count; i++) prompt.ids[i] = ids.count ? token_at(&ids, i) : lm->start_token;
    return prompt;
}

// Prints the whole characters among `ready` bytes, and returns how many bytes they have. What is not a character, or
// would steer a terminal, is shown as U+FFFD. If `raw`, it prints all bytes as they are. With no file, it only counts.
static long print_text(FILE *to, const char *text, long ready, bool raw) {
    long done = 0;
    for (long size; done < ready; done += MAX(size, 1)) {
        uint32_t code = ' ';
        size = raw ? ready - done : read_utf8(text + done, ready - done, &code);
        if (size == UTF8_CUT_SHORT) break;
        if (!to) continue;
        if (size && (!is_control(code) || code == '\n' || code == '\t')) fwrite(text + done, 1, size, to);
        else fputs("\uFFFD", to);
    }
    if (to) fflush(to);
    return done;
}

// What is left of `stop` after the `size` bytes of the text; NULL if they differ. A shell passes \n and \t as two
// characters, so those match a line end and a tab too.
static const char *rest_of_stop(const char *stop, const char *text, long size) {
    for (long i = 0; i < size && *stop; i++, stop++) {
        if ((text[i] == '\n' && starts_with(stop, "\\n")) || (text[i] == '\t' && starts_with(stop, "\\t"))) stop++;
        else if (text[i] != *stop) return NULL;
    }
    return stop;
}

// Prints what cannot be the start of a stop. It drops the text from the first whole stop on, and then returns true.
static bool print_until_stop(FILE *to, Bytes *text, long *printed, const Options *o) {
    long size = text->size, sure = size;
    for (long at = size - 1; at >= *printed; at--)
        for (long i = 0; i < o->stop_count; i++) {
            const char *rest = rest_of_stop(o->stops[i], text->data + at, size - at);
            if (rest) sure = at;
            if (same(rest, "")) text->size = at;
        }
    *printed += print_text(to, text->data + *printed, sure - *printed, o->raw);
    return text->size < size;
}

// Token healing. A prompt may end in a space or in mid-word, where the training text had a longer token. So its last
// token is drawn again, from those that start with its text. The sample starts with what that adds.
static void heal_prompt(Writer *w, const LanguageModel *lm, int *text, long count, const Options *o) {
    const Tokenizer *tokenizer = &lm->tokenizer;
    int *last = &text[count - 1];
    Bytes typed = tokenizer->pieces[*last];
    if (!tokenizer->merge_count || tokenizer->flags[*last] & TOKEN_SPECIAL) return;

    int start = lm->start_token;
    real *logits = next_logits(&w->main, count > 1 ? text : &start, MAX(count - 1, 1), 1).data;
    if (count == 1) w->main.end = 0;
    for (long id = 0; id < w->ids; id++) {
        Bytes piece = tokenizer->pieces[id];
        bool fits = piece.size >= typed.size && !memcmp(piece.data, typed.data, typed.size);
        if (!fits || tokenizer->flags[id] & TOKEN_SPECIAL) logits[id] = -INFINITY;
    }

    to_probabilities(logits, w->ids, text, count - 1, o);
    *last = draw(logits, w->ids, key_for(o->seed, "healing"));
    Bytes healed = tokenizer->pieces[*last];
    append(&w->shown, healed.data + typed.size, healed.size - typed.size);
}

// Goes on from the `count` tokens of `text`, which has room for o->tokens more, and prints as it goes, if `to` is
// there. Returns the text's new count.
static long stream_sample(FILE *to, Writer *w, const LanguageModel *lm, int *text, long count, const Options *o) {
    double start = now();
    w->ids = lm->tokenizer.size;
    w->ended = NULL;
    w->shown.size = 0;

    append(&w->shown, "", 0);
    if (w->heals) heal_prompt(w, lm, text, count, o);
    w->written = w->shown.size > 0;
    w->prompt_seconds = now() - start;

    long printed = 0;
    for (long drawn = count;; count++, w->written++) { // with a draft, several tokens may be drawn at once
        bool stopped = print_until_stop(to, &w->shown, &printed, o);
        if (stopped || w->ended || w->written >= o->tokens || (to && ferror(to)) || (w->halt && *w->halt)) break;
        if (count == drawn) drawn += write_tokens(w, text, count, o->tokens - w->written, o);
        if (!w->written) w->prompt_seconds = now() - start;
        Bytes piece = lm->tokenizer.pieces[text[count]];
        if (is_end_token(lm, text[count])) w->ended = piece.data;
        else append_bytes(&w->shown, piece);
    }
    w->writing_seconds = now() - start - w->prompt_seconds;

    w->shown.size = printed + print_text(to, w->shown.data + printed, w->shown.size - printed, o->raw);
    if (!o->raw) print_text(to, "\n", 1, true);
    return count;
}
