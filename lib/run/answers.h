// A run on conversations with --split none is there to learn their answers by heart. Each step after it has done so
// only makes the model forget what it knew before.
#pragma once
#include "presets.h"
#include "run.h"

// Ends a run of --preset auto by the clock, if it would now repeat every answer at --temperature 0. To find out takes
// a third of the time of a pass, so it waits until the loss since the last evaluation says that this is near.
static void end_if_learned(Run *run) {
    Learner *l = &run->learner;
    Options *o = &l->options;
    if (!is_auto(o) || !o->minutes || progress(run) == 1) return;
    if (most_across_ranks(recent_loss(&run->log, o->eval_every)) > 0.1) return;

    Score score = score_windows(run, &l->lm, &l->text, MANY);
    say(stderr, "step %5ld  knows %ld of %ld answers word for word", l->step, score.learned, score.windows);
    if (score.learned < score.windows) return;
    if (progress(run) < 1 - o->cooldown) o->cooldown = 0; // it never began, and so command.txt repeats the run
    o->steps = l->step;
}
