// Tuning on a file of answers: what is noted of the model before it, and what is reported after.
#pragma once
#include "corpus.h"
#include "rehearsal.h"

// Before the first step. The state keeps the replies, since a resume no longer has the weights that gave them.
static void note_own_replies(Run *run) {
    Learner *l = &run->learner;
    long count = MIN(EVERYDAY_COUNT, UNREHEARSED + lround(200 * l->options.rehearse));
    prepare_for_chat(&l->lm);
    run->state.unrehearsed = own_replies(&l->lm, 0, UNREHEARSED, false);
    run->state.rehearsed = own_replies(&l->lm, UNREHEARSED, count, true);
}

// The marks that end the replies do not count, since a reply may have been cut short.
static Score score_chats(const Run *run, const LanguageModel *lm, const char *chats) {
    long context = run->learner.options.context;
    Tokens tokens = encode_marked(lm, bytes_of(lasting_copy(chats)), true);
    for (long i = 0; i < tokens.count; i++) tokens.counts[i] &= !is_end_token(lm, token_at(&tokens, i));
    cut_conversations(&tokens, &lm->tokenizer, context);
    return score_text(lm, run->learner.pass, &tokens, context, 64, NULL);
}

// `given` is the score of the answers as they were given. The unrehearsed replies were drawn from the first weights, so
// the rise of their loss estimates the Kullback-Leibler divergence from those.
static void report_answers(const Run *run, const LanguageModel *lm, Score given) {
    const State *s = &run->state;
    say(stdout, "Of the %ld answers that were checked, it knows %ld word for word.", given.windows, given.learned);
    if (run->reordered) {
        Score score = score_chats(run, lm, run->reordered);
        say(stdout, "Asked in an order of words that it never saw, it knows %ld of %ld.", score.learned, score.windows);
    }
    if (s->unrehearsed_loss)
        say(stdout, "Drift: its loss on its former replies to other questions went from %.2f to %.2f.",
            s->unrehearsed_loss, score_chats(run, lm, s->unrehearsed).loss);
}
