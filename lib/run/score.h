// How well a model predicts a text.
#pragma once
#include "../models/language_model.h"
#include "ranks.h"

typedef struct {
    double loss, bits_per_byte; // the loss is in nats a token
    long tokens;                // how many were predicted
} Score;

typedef struct {
    double nats, tokens, bytes;
    double seen, to_see; // tokens, for the meter
    Meter meter;
} Tally;

// Makes the tokens from `start` on sequence number `sequence` of the batch. Each token's target is the next one.
static void set_sequence(Pass *p, long sequence, const Tokens *text, long start) {
    for (long t = 0; t < p->length; t++) {
        p->tokens[sequence * p->length + t] = token_at(text, start + t);
        p->targets[sequence * p->length + t] = token_at(text, start + t + 1);
    }
}

// Adds up the windows of `length` that start at `starts`, one for each of the pass's sequences. A window that is longer
// than the pass goes through its KV cache in several trips.
static void tally_windows(Tally *tally, const LanguageModel *lm, Pass p, const Tokens *text, const long *starts,
                          long length) {
    long room = p.length;
    int *memory = allocate(2 * p.sequences * length, sizeof(int));
    p.tokens = memory;
    p.targets = memory + p.sequences * length;
    p.length = length;
    for (long s = 0; s < p.sequences; s++) set_sequence(&p, s, text, starts[s]);

    for (; p.position < length; p.position += p.length, p.tokens += p.length, p.targets += p.length) {
        p.length = MIN(room, length - p.position);
        forward(&lm->model, &p);
        tally->nats += cross_entropy(&lm->model, &p, 0);

        for (const int *id = p.targets; id < p.targets + token_count(&p); id++) {
            tally->tokens++;
            tally->bytes += is_end_token(lm, *id) ? 1 : (double)lm->tokenizer.pieces[*id].size;
        }
        tally->seen += (double)token_count(&p);
        if (!this_rank) show_meter(&tally->meter, tally->seen / tally->to_see);
    }
    free(memory);
}

// Cuts the text into back-to-back windows of `context`, and scores `windows` of them, evenly spread. Asking for more
// than there are scores them all, and the shorter one at the end.
static Score score_text(const LanguageModel *lm, Pass p, const Tokens *text, long context, long windows) {
    long whole = (text->count - 1) / context, rest = (text->count - 1) % context, chosen = MIN(windows, whole);
    long count = chosen + (windows > whole && rest), last = share_start(count, this_rank + 1);
    long batch = p.sequences, *starts = allocate(batch, sizeof *starts);
    Tally tally = {.to_see = (double)MIN(last * context, text->count), .meter = start_meter("scoring")};
    for (long w = share_start(count, this_rank); w < last; w += p.sequences) {
        p.sequences = w == chosen ? 1 : MIN(batch, MIN(last, chosen) - w);
        for (long s = 0; s < p.sequences; s++)
            starts[s] =
                context * (w == chosen ? whole : (long)(((double)(w + s) + 0.5) * ((double)whole / (double)chosen)));
        tally_windows(&tally, lm, p, text, starts, w == chosen ? rest : context);
    }

    free(starts);
    close_line();
    sum_across_ranks(&tally.nats, 1);
    sum_across_ranks(&tally.tokens, 1);
    sum_across_ranks(&tally.bytes, 1);
    return (Score){tally.nats / tally.tokens, tally.nats / log(2) / tally.bytes, (long)tally.tokens};
}
