// A training run: a Learner, the text that it is measured on, how far it has come, and its folder.
#pragma once
#include "folder.h"
#include "learner.h"
#include "score.h"
#include "signals.h"
#include "state.h"

struct Run {
    Learner learner;
    Tokens held_out;       // or where nothing is, and the learner has lessons, the text as it was given
    const char *reordered; // what reordered_pairs() makes of that
    State state;
    Log log;
    Folder folder;                 // with MPI, only the leader has it open
    double clock_start, next_save; // on the clocks of working_seconds() and now()
    double save_seconds[2];        // how long the latest saves of the model and of the state took
    double closing_seconds;        // how long the last evaluation and saves will take
    double needed_seconds;         // about how long a new run takes to learn its answers; otherwise 0
};

// Such a run is there to learn its answers by heart: see answers.h.
static bool learns_answers(const Learner *l) { return l->text.counts && !holds_out(&l->options); }

static const Tokens *judged_text(const Run *run) { return run->held_out.count ? &run->held_out : &run->learner.text; }

// What a run's result is measured on: the whole of the held-out text. A large pretrained model would take minutes over
// that, so it scores only the start, unless the user chose the text. With nothing held out, it is the text's own start.
static Tokens scored_text(const Run *run) {
    const Options *o = &run->learner.options;
    Tokens text = *judged_text(run);
    long most = holds_out(o) ? text.count : 65536;
    if (run->state.pretrained && is_large(run->learner.lm.model.parameters) && !o->val && o->split != SPLIT_END)
        most = 4096;
    if (text.count <= most) return text;

    if (text.counts) text.window_count = MAX(1, text.window_count * most / text.count);
    else text.count = most + 1;
    return text;
}

// How far the run has come, from 0 to 1. By the clock, it leaves time for the last evaluation and saves.
static double progress(const Run *run) {
    const Learner *l = &run->learner;
    const State *s = &run->state;
    if (!l->options.minutes || l->step == l->first_step) return progress_by_steps(l);
    double by_clock =
        (s->seconds + run->closing_seconds - s->first_second) / (60 * l->options.minutes - s->first_second);
    return fmin(1, fmax(progress_by_steps(l), by_clock));
}

// Reads the clock, and returns the signal that asks for a stop, or 0. All ranks get the same of both.
static int check_clock_and_signals(Run *run) {
    // A rank cannot tell that it waited for one that was paused, so the least time is the true one.
    double seconds = run->state.seconds = least_across_ranks(working_seconds() - run->clock_start);

    // A forward pass in fp32 takes about half as long as a step in int8, and more if the step leaves out most of the
    // head. Early on, there is too little to go by.
    const Learner *l = &run->learner;
    const Options *o = &l->options;
    Tokens scored = scored_text(run);
    double share = fmin(0.5, (double)count_windows(&scored, o->context) / (l->step * step_sequences(o)));
    double cost = 0.5 + (o->negatives ? 2 * o->width * l->lm.tokenizer.size / l->flops_per_token : 0);
    run->closing_seconds = seconds * share * cost + most_across_ranks(run->save_seconds[0] + run->save_seconds[1]);
    return most_across_ranks(stop_signal);
}

static Score score_windows(const Run *run, const LanguageModel *lm, const Tokens *text, long most) {
    Score score = score_text(lm, run->learner.pass, text, run->learner.options.context, most, NULL);
    if (!isfinite(score.loss)) fail_diverged(&run->learner);
    return score;
}
