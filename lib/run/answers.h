// A run on conversations with --split none is there to learn their answers by heart. Each step after it has done so
// only makes the model forget what it knew before.
#pragma once
#include "run.h"

// The tokens before the first reply, if the text starts with a conversation; otherwise 0.
static long question_length(const Tokens *text) {
    long length = 0;
    while (text->counts && !text->counts[length]) length++;
    return length;
}

// Whether a conversation in the training text starts with the question that `text` starts with.
static bool is_trained_question(const Run *run, const Tokens *text) {
    long length = question_length(text);
    for (const Window *w = run->text.windows; w < run->text.windows + run->text.window_count; w++) {
        long alike = 0, most = MIN(length, run->text.count - w->start);
        while (alike < most && token_at(&run->text, w->start + alike) == token_at(text, alike)) alike++;
        if (alike == length) return true;
    }
    return false;
}

// Ends a run of --preset auto by the clock, if it would now repeat every answer at --temperature 0. To find out takes
// a third of the time of a pass, so it waits until the loss since the last evaluation says that this is near.
static void end_if_learned(Run *run) {
    Options *o = &run->options;
    if (!run->fitted || !o->minutes || progress(run) == 1) return;
    double loss = 0;
    long count = MIN(o->eval_every, run->log.count);
    for (long i = 1; i <= count; i++) loss += run->log.rows[run->log.count - i].train_loss / (double)count;
    if (most_across_ranks(loss) > 0.1) return;

    Score score = score_text(&run->lm, run->pass, &run->text, o->context, MANY, NULL);
    say(stderr, "step %5ld  knows %ld of %ld answers word for word", run->step, score.learned, score.windows);
    if (score.learned < score.windows) return;
    if (progress(run) < 1 - o->cooldown) o->cooldown = 0; // it never began, and so the printed command repeats the run
    run->ends_by_steps = true;
    o->steps = run->step;
}
