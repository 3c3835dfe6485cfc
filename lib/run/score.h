// How well a model predicts a text.
#pragma once
#include "../formats/csv.h"
#include "../models/language_model.h"
#include "ranks.h"

typedef struct {
    double loss, bits_per_byte; // the loss is in nats a token
    long tokens;                // how many were predicted
    long windows, learned;      // in a learned window, each target is likelier than all other tokens together
} Score;

// Makes the tokens from `start` on sequence number `sequence` of the batch. Each token's target is the next one.
static void set_sequence(Pass *p, long sequence, const Tokens *text, long start) {
    for (long t = 0; t < p->length; t++) {
        p->tokens[sequence * p->length + t] = token_at(text, MIN(start + t, text->count - 1));
        p->targets[sequence * p->length + t] = target_at(text, start + t);
    }
}

// Window `index` of `count` that are evenly spread over the text. Plain text is cut into windows back to back. The last
// of those may be short, and is scored only when all the others are too.
static Window window_at(const Tokens *text, long context, long index, long count) {
    long whole = text->counts ? text->window_count : (text->count - 1) / context;
    if (count < whole) index = (index + 0.5) * ((double)whole / count);
    if (text->counts) return text->windows[index];
    return (Window){index * context, MIN(context, text->count - 1 - index * context)};
}

typedef struct {
    double nats, tokens, bytes, learned;
} Totals;

// Adds the losses of one pass to the totals. If there is a `table`, it gets a row of CSV for each token.
static void add_losses(Totals *totals, const LanguageModel *lm, const Pass *p, const Window *windows, Output *table) {
    TEMPORARY_STRINGS;
    SCOPED Bytes rows = {0};
    for (long t = 0; t < token_count(p); t++) {
        int id = p->targets[t];
        if (id < 0) continue;
        Bytes piece = lm->tokenizer.pieces[id];
        totals->nats += p->losses.data[t];
        totals->tokens++;
        totals->bytes += is_end_token(lm, id) ? 1 : piece.size;

        long position = windows[t / p->length].start + p->position + t % p->length + 1;
        if (table) append_format(&rows, "%ld,%d,%s,%.6f\n", position, id, as_cell(piece), p->losses.data[t]);
    }
    write_output(table, rows);
}

static long learned_sequences(const Pass *p) {
    long count = 0;
    for (long s = 0; s < p->sequences; s++)
        if (maximum(p->losses.data + s * p->length, p->length) < log(2)) count++;
    return count;
}

// Makes a batch of these windows. Shorter ones are padded with targets that do not count.
static void set_windows(Pass *p, const Tokens *text, const Window *windows) {
    p->length = 0;
    for (long s = 0; s < p->sequences; s++) p->length = MAX(p->length, windows[s].length);
    for (long s = 0; s < p->sequences; s++) {
        set_sequence(p, s, text, windows[s].start);
        for (long t = windows[s].length; t < p->length; t++) p->targets[s * p->length + t] = -1;
    }
}

static long count_windows(const Tokens *text, long context) {
    return text->counts ? text->window_count : divide_up(text->count - 1, context);
}

// Scores up to `most` windows of `context`, in the buffers of `room`. If a window is longer than those, `room` must
// hold one sequence and have a cache: the window then goes through in several passes.
static Score score_text(const LanguageModel *lm, Pass room, const Tokens *text, long context, long most,
                        Output *table) {
    long count = MIN(most, count_windows(text, context));
    Range own = share_of_this_rank(count);
    SCOPED Window *windows = allocate(room.sequences, sizeof *windows);
    SCOPED int *tokens = allocate(room.sequences * context, sizeof(int));
    SCOPED int *targets = allocate(room.sequences * context, sizeof(int));
    Totals totals = {0};
    Meter meter = start_meter("scoring");
    for (long w = own.first; w < own.end; w += room.sequences) {
        Pass p = room;
        p.sequences = MIN(room.sequences, own.end - w);
        p.tokens = tokens;
        p.targets = targets;
        for (long s = 0; s < p.sequences; s++) windows[s] = window_at(text, context, w + s, count);
        set_windows(&p, text, windows);

        for (long length = p.length; p.position < length; p.position += p.length) {
            p.length = MIN(room.length, length - p.position);
            p.tokens = tokens + p.position;
            p.targets = targets + p.position;
            show_meter(&meter, (w + (double)p.position / length) / own.end);
            forward(&lm->model, &p);
            cross_entropy(&lm->model, &p, 0);
            add_losses(&totals, lm, &p, windows, table);
        }
        totals.learned += learned_sequences(&p);
    }

    close_line();
    double nats = sum_across_ranks(totals.nats), predicted = sum_across_ranks(totals.tokens);
    double bytes = sum_across_ranks(totals.bytes), learned = sum_across_ranks(totals.learned);
    return (Score){nats / predicted, nats / log(2) / bytes, predicted, count, learned};
}
