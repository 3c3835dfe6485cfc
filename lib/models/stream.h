// A sample as text: printed while it is written, up to a stop, and safe for a terminal.
#pragma once
#include "sampling.h"

// Prints all but the last `hold` bytes of `pending`, and removes them. Unless `raw`, a character waits until it is
// whole, and what is not a character, or would steer a terminal, is shown as U+FFFD.
static void print_pending(FILE *to, Bytes *pending, long hold, bool raw, bool at_end) {
    long done = 0, ready = pending->size - hold;
    for (long size; done < ready; done += MAX(size, 1)) {
        uint32_t code = ' ';
        size = raw ? ready - done : read_utf8(pending->data + done, ready - done, &code);
        if (size < 0 && !at_end) break;
        if (size > 0 && (!is_control(code) || code == '\n' || code == '\t')) fwrite(pending->data + done, 1, size, to);
        else fputs("\uFFFD", to);
        if (size < 0) size = ready - done;
    }

    pending->size -= done;
    if (done) memmove(pending->data, pending->data + done, pending->size);
    fflush(to);
}

// Where `stop` starts in the text, or where a start of it runs into the text's end; else the text's size.
static long find_stop(const Bytes *text, const char *stop) {
    for (long at = 0; stop && at < text->size; at++)
        if (!memcmp(text->data + at, stop, MIN((long)strlen(stop), text->size - at))) return at;
    return text->size;
}

// A shell passes \n and \t as two characters, so those match a line end and a tab too.
static const char *unescaped(const char *text) {
    char *plain = text ? format("%s", text) : NULL;
    for (char *c = plain; c && *c; c++) {
        if (*c != '\\' || (c[1] != 'n' && c[1] != 't')) continue;
        *c = c[1] == 'n' ? '\n' : '\t';
        memmove(c + 1, c + 2, strlen(c + 1));
    }
    return plain;
}

// Prints what cannot be the start of a stop. If there is a whole one, it drops the text from there and returns true.
static bool print_until_stop(FILE *to, Bytes *pending, const char *stops[2], bool raw) {
    bool stopped = false;
    for (int i = 0; i < 2 && stops[i]; i++) {
        long at = find_stop(pending, stops[i]);
        if (at + (long)strlen(stops[i]) > pending->size) continue;
        pending->size = at;
        stopped = true;
    }
    print_pending(to, pending, pending->size - MIN(find_stop(pending, stops[0]), find_stop(pending, stops[1])), raw,
                  false);
    return stopped;
}

// A prompt may end in a space or in mid-word, where the training text had a longer token. So its last token is drawn
// again, from those that start with its text. Returns how many bytes that adds.
static long heal_prompt(Writer *w, const LanguageModel *lm, int *text, long count, const Options *o) {
    const Tokenizer *tokenizer = &lm->tokenizer;
    Bytes typed = tokenizer->pieces[text[count - 1]];
    if (!tokenizer->merge_count || tokenizer->flags[text[count - 1]] & TOKEN_SPECIAL) return 0;

    int start = lm->start_token;
    real *logits = next_logits(&w->main, count > 1 ? text : &start, MAX(count - 1, 1), 1).data;
    if (count == 1) w->main.end = 0;
    for (long id = 0; id < w->ids; id++) {
        Bytes piece = tokenizer->pieces[id];
        bool fits = piece.size >= typed.size && !memcmp(piece.data, typed.data, typed.size);
        if (!fits || tokenizer->flags[id] & TOKEN_SPECIAL) logits[id] = -INFINITY;
    }

    to_probabilities(logits, w->ids, o);
    text[count - 1] = draw(logits, w->ids, key_for(o->seed, "healing"));
    return tokenizer->pieces[text[count - 1]].size - typed.size;
}

// Goes on from the `count` tokens of `text`, which has room for o->tokens more, and prints as it goes.
static void stream_sample(FILE *to, Writer *w, const LanguageModel *lm, int *text, long count, const Options *o) {
    const Bytes *pieces = lm->tokenizer.pieces;
    const char *stops[2] = {o->stop, unescaped(o->stop)};
    w->ids = lm->tokenizer.size;
    w->main.base = w->main.end = w->draft.base = w->draft.end = 0;
    w->ended = NULL;

    double start = now();
    Bytes pending = {0};
    long healed = o->prompt && *o->prompt && o->tokens && !o->raw ? heal_prompt(w, lm, text, count, o) : 0;
    append(&pending, pieces[text[count - 1]].data + pieces[text[count - 1]].size - healed, healed);
    w->written = healed > 0;
    w->prompt_seconds = now() - start;

    bool stopped = print_until_stop(to, &pending, stops, o->raw);
    while (w->written < o->tokens && !stopped && !w->ended && !ferror(to)) {
        long last = count + write_tokens(w, text, count, o->tokens - w->written, o);
        if (!w->written) w->prompt_seconds = now() - start;
        for (; count < last && !stopped && !w->ended; count++, w->written++) {
            if (is_end_token(lm, text[count])) w->ended = pieces[text[count]].data;
            if (!w->ended) append(&pending, pieces[text[count]].data, pieces[text[count]].size);
            stopped = print_until_stop(to, &pending, stops, o->raw);
        }
    }
    w->writing_seconds = now() - start - w->prompt_seconds;

    if (!o->raw) append(&pending, "\n", 1);
    print_pending(to, &pending, 0, o->raw, true);
    free(pending.data);
}
