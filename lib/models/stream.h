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

// Goes on from the `count` tokens of `text`, which has room for o->tokens more, and prints as it goes.
static void stream_sample(FILE *to, Writer *w, const Tokenizer *tokenizer, int *text, long count, const Options *o) {
    Bytes pending = {0};
    w->ids = tokenizer->size;
    w->main.base = w->main.end = w->written = 0;
    w->ended = false;

    double start = now();
    for (bool stopped = false; w->written < o->tokens && !stopped && !w->ended && !ferror(to);) {
        long last = count + write_tokens(w, text, count, o->tokens - w->written, o);
        if (!w->written) w->prompt_seconds = now() - start;
        for (; count < last && !stopped && !w->ended; count++, w->written++) {
            w->ended = text[count] == tokenizer->end_of_text;
            if (!w->ended) append(&pending, tokenizer->pieces[text[count]].data, tokenizer->pieces[text[count]].size);
            long before_stop = find_stop(&pending, o->stop);
            stopped = o->stop && before_stop + (long)strlen(o->stop) <= pending.size;
            if (stopped) pending.size = before_stop;
            print_pending(to, &pending, pending.size - before_stop, o->raw, false);
        }
    }
    w->writing_seconds = now() - start - w->prompt_seconds;

    if (!o->raw) append(&pending, "\n", 1);
    print_pending(to, &pending, 0, o->raw, true);
    free(pending.data);
}
