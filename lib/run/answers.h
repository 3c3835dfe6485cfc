// Tuning on a file of answers: what is noted of the model before it, and what is reported after.
#pragma once
#include "corpus.h"
#include "rehearsal.h"

// Before the first step. The state keeps the replies, since a resume no longer has the weights that gave them.
static void note_own_replies(Run *run) {
    Learner *l = &run->learner;
    long count = MIN(EVERYDAY_COUNT, UNREHEARSED + lround(150 * l->options.rehearse));
    prepare_for_chat(&l->lm);
    run->state.unrehearsed = own_replies(&l->lm, 0, UNREHEARSED);
    run->state.rehearsed = own_replies(&l->lm, UNREHEARSED, count);
}

static Tokens windows_of(const Run *run, const char *chats) {
    const Learner *l = &run->learner;
    Tokens tokens = encode_documents(&l->lm, copy_bytes(bytes_of(chats)), true);
    cut_conversations(&tokens, &l->lm.tokenizer, l->options.context);
    return tokens;
}

// The share of the tokens of the unrehearsed replies that are no longer the likeliest. Their ends are ours, not its
// own.
static double drift(const Run *run, const LanguageModel *lm) {
    Tokens replies = windows_of(run, run->state.unrehearsed);
    Pass p = run->learner.pass;
    double count = 0, changed = 0;
    p.sequences = 1;
    for (long w = 0; w < replies.window_count; w++) {
        set_windows(&p, &replies, &replies.windows[w]);
        forward(&lm->model, &p);
        for (long t = 0; t < p.length; t++) {
            if (p.targets[t] < 0 || is_end_token(lm, p.targets[t])) continue;
            count++;
            changed += likeliest(logits_of(&lm->model, &p, t, 1).data, lm->tokenizer.size) != p.targets[t];
        }
    }
    return changed / fmax(1, count);
}

// `given` is the score of the answers as they were given.
static void report_answers(const Run *run, const LanguageModel *lm, Score given) {
    say(stdout, "Of the %ld answers that were checked, it knows %ld word for word.", given.windows, given.learned);
    if (run->reordered) {
        Score score = score_windows(run, lm, (Tokens[]){windows_of(run, run->reordered)}, given.windows);
        say(stdout, "With each question's halves swapped, it knows %ld of %ld. Reworded, expect fewer.", score.learned,
            score.windows);
    }
    if (run->state.unrehearsed)
        say(stdout, "Drift: it would now change %.0f%% of the tokens of its replies to other questions.",
            100 * drift(run, lm));
}
