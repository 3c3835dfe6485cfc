// How well a model predicts a text.
#pragma once
#include "cluster.h"
#include "text/tokenizer.h"

// IN_FP32 turns bf16 products off until its block ends.
static void restore_precision(const bool *was_bf16) { multiply_in_bf16 = *was_bf16; }
#define IN_FP32                                                                                                        \
    __attribute__((cleanup(restore_precision), unused)) bool was_bf16 = multiply_in_bf16;                              \
    multiply_in_bf16 = false

typedef struct {
    double loss, bits_per_byte; // the loss is in nats a token
    long tokens;                // how many were predicted
} Score;

// Makes the tokens from `start` on sequence number `sequence` of the batch. Each token's target is the next one.
static void set_sequence(Pass *p, long sequence, const Tokens *text, long start) {
    for (long t = 0; t < p->length; t++) {
        p->tokens[sequence * p->length + t] = token_at(text, start + t);
        p->targets[sequence * p->length + t] = token_at(text, start + t + 1);
    }
}

// Cuts the text into back-to-back windows as long as the pass's sequences, and scores `windows` of them, evenly spread.
// Asking for more than there are scores them all, and the shorter one at the end.
static Score score_text(const Model *m, Pass p, const Tokenizer *tokenizer, const Tokens *text, long windows) {
    long context = p.length, batch = p.sequences, whole = (text->count - 1) / context, chosen = MIN(windows, whole);
    long rest = (text->count - 1) % context, count = chosen + (windows > whole && rest);
    long last = share_start(count, this_rank + 1);
    double totals[3] = {0}; // nats, tokens, bytes
    IN_FP32;
    p.dropout = 0;
    for (long w = share_start(count, this_rank); w < last; w += p.sequences) {
        p.sequences = w == chosen ? 1 : MIN(batch, MIN(last, chosen) - w), p.length = w == chosen ? rest : context;
        for (long s = 0; s < p.sequences; s++) {
            long window = w == chosen ? whole : (long)(((double)(w + s) + 0.5) * ((double)whole / (double)chosen));
            set_sequence(&p, s, text, window * context);
        }
        forward(m, &p);
        totals[0] += cross_entropy(m, &p, 0), totals[1] += (double)token_count(&p);
        for (const int *id = p.targets; id < p.targets + token_count(&p); id++)
            totals[2] += *id == tokenizer->end_of_text ? 1 : (double)tokenizer->pieces[*id].size;
    }
    sum_across_ranks(totals, 3);
    return (Score){totals[0] / totals[1], totals[0] / log(2) / totals[2], (long)totals[1]};
}
