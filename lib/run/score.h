// How well a model predicts a text.
#pragma once
#include "../formats/csv.h"
#include "../models/language_model.h"
#include "ranks.h"

typedef struct {
    double loss, bits_per_byte; // the loss is in nats a token
    long tokens;                // how many were predicted
} Score;

// Makes the tokens from `start` on sequence number `sequence` of the batch. Each token's target is the next one.
static void set_sequence(Pass *p, long sequence, const Tokens *text, long start) {
    for (long t = 0; t < p->length; t++) {
        p->tokens[sequence * p->length + t] = token_at(text, MIN(start + t, text->count - 1));
        p->targets[sequence * p->length + t] = target_at(text, start + t);
    }
}

// Window `index` of `count` that are evenly spread over the text. Plain text is cut back to back, and its shorter
// window at the end is taken only with all the others.
static Window window_at(const Tokens *text, long context, long index, long count) {
    long whole = text->counts ? text->window_count : (text->count - 1) / context;
    if (count < whole) index = (long)(((double)index + 0.5) * ((double)whole / (double)count));
    if (text->counts) return text->windows[index];
    return (Window){index * context, MIN(context, text->count - 1 - index * context)};
}

// Adds one trip's nats, tokens and bytes to the totals. `table` gets a row of CSV for each token, if it is there.
static void tally(double totals[3], const LanguageModel *lm, const Pass *p, const Window *windows, Bytes *table) {
    for (long t = 0; t < token_count(p); t++) {
        int id = p->targets[t];
        if (id < 0) continue;
        Bytes piece = lm->tokenizer.pieces[id];
        totals[0] += p->losses.data[t];
        totals[1]++;
        totals[2] += is_end_token(lm, id) ? 1 : (double)piece.size;

        if (!table) continue;
        append_format(table, "%ld,%d,", windows[t / p->length].start + p->position + t % p->length + 1, id);
        append_cell(table, piece);
        append_format(table, ",%.6f\n", p->losses.data[t]);
    }
}

// Scores up to `most` windows of `context`. One that is longer than the pass takes several trips through its cache.
static Score score_text(const LanguageModel *lm, Pass room, const Tokens *text, long context, long most, Bytes *table) {
    long count = MIN(most, text->counts ? text->window_count : divide_up(text->count - 1, context));
    long first = share_start(count, this_rank), last = share_start(count, this_rank + 1);
    SCOPED Window *windows = allocate(room.sequences, sizeof *windows);
    SCOPED int *memory = allocate(2 * room.sequences * context, sizeof(int));
    double totals[3] = {0};
    Meter meter = start_meter("scoring");
    for (long w = first; w < last; w += room.sequences) {
        Pass p = room;
        p.sequences = MIN(room.sequences, last - w);
        p.tokens = memory;
        p.targets = memory + room.sequences * context;
        p.length = 0;
        for (long s = 0; s < p.sequences; s++) {
            windows[s] = window_at(text, context, w + s, count);
            p.length = MAX(p.length, windows[s].length);
        }
        for (long s = 0; s < p.sequences; s++) {
            set_sequence(&p, s, text, windows[s].start);
            for (long t = windows[s].length; t < p.length; t++) p.targets[s * p.length + t] = -1;
        }

        for (long length = p.length; p.position < length; p.position += p.length) {
            p.length = MIN(room.length, length - p.position);
            p.tokens = memory + p.position;
            p.targets = p.tokens + room.sequences * context;
            if (!this_rank) show_meter(&meter, (w + (double)p.position / length) / last);
            forward(&lm->model, &p);
            cross_entropy(&lm->model, &p, 0);
            tally(totals, lm, &p, windows, table);
        }
    }

    close_line();
    sum_across_ranks(totals, 3);
    return (Score){totals[0] / totals[1], totals[0] / log(2) / totals[2], (long)totals[1]};
}
