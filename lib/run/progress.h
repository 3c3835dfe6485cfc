// What a person sees of a run, from its first line to its last. All of it fits 80 columns.
#pragma once
#include "../models/stream.h"
#include "answers.h"
#include "checkpoint.h"
#include "hints.h"
#include "presets.h"

static void announce(const Run *run) {
    if (is_muted) return;
    const Learner *l = &run->learner;
    const Options *o = &l->options;
    const Model *m = &l->lm.model;
    const char *length = count_with("step", o->steps);
    if (o->minutes) length = format("%s%s in steps", is_auto(o) ? "at most " : "", count_with("minute", o->minutes));
    double memory = training_bytes(o, m->shape, l->trainer) + (l->text.count + run->held_out.count) * l->text.id_bytes;
    double in_tables = m->parameters - dense_parameters(m);
    double disk = info_of(run->folder.handle, MODEL_FILE).st_size + info_of(run->folder.handle, STATE_FILE).st_size;

    const char *needed = describe_seconds(10 * ceil(run->needed_seconds / 10));
    bool is_hurried = o->minutes && 60 * o->minutes < run->needed_seconds;
    if (is_hurried) notice("these answers need about %s; leave out --minutes to give them that", needed);

    if (o->preset) say(stderr, "preset  %s", o->preset);
    say(stderr, "model   %s parameters: layers %ld, heads %ld, width %ld, context %ld",
        describe_count(dense_parameters(m), 3), o->layers, o->heads, o->width, o->context);
    if (in_tables) say(stderr, "tables  %s more numbers, for n-grams", describe_count(in_tables, 3));
    say(stderr, "variant %s, %s, %s", describe_switches(), text_of(o, "optimizer"), text_of(o, "precision"));
    say(stderr, "text    %s tokens to train on, %s held out, vocabulary %ld", describe_count(pass_tokens(l), 3),
        describe_count(holds_out(o) * run->held_out.count, 3), m->shape.vocab);
    if (!holds_out(o) && o->given.split != GIVEN)
        say(stderr, "split   none: %s",
            o->given.split ? "every conversation is trained on" : "it has no passage that could stay unseen");
    if (o->text_share < 1) say(stderr, "share   it trains on %.3g%% of the text (--text-share)", 100 * o->text_share);
    say(stderr, "plan    %s of %ld tokens, rate %.3g, dropout %g", length, step_tokens(o), o->lr, o->dropout);
    if (run->needed_seconds && !is_hurried) say(stderr, "time    about %s", needed);
    say(stderr, "machine about %s of memory and %s of disk, %s%s",
        describe_bytes(fmax(memory, peak_megabytes() * 0x1p20)), describe_bytes(disk),
        count_with("thread", thread_count()), rank_count > 1 ? format(" on each of %d ranks", rank_count) : "");
    say(stderr, "run     %s%s", quoted(o->out), l->step ? format(", from step %ld", l->step) : "");
}

static void announce_start(Score score) {
    say(stderr, "step     0  held out %.3f, %.3f bits/byte", score.loss, score.bits_per_byte);
}

// A terminal gets one line that changes, and keeps the evaluations. A file gets those, and a line every ten seconds.
// The training loss is the mean of the last 20 steps, and so is the speed.
static void show_progress(const Run *run) {
    static double last_shown;
    const Options *o = &run->learner.options;
    const Log *log = &run->log;
    const LogRow *latest = &log->rows[log->count - 1];
    bool evaluated = !isnan(latest->val_loss);
    if (!evaluated && (log->count == 1 || now() - last_shown < (is_live() ? 0.1 : 10))) return;
    last_shown = now();

    TEMPORARY_STRINGS;
    LogRow before = log->count > 1 ? latest[-MIN(20, log->count - 1)] : (LogRow){0}; // step 1 includes the start
    double rate = (latest->tokens - before.tokens) / (latest->seconds - before.seconds);
    double left = (o->steps - latest->step) * step_tokens(o) / rate;
    if (o->minutes) left = fmin(left, fmax(0, 60 * o->minutes - latest->seconds));

    const char *line =
        format("step %5.0f  mean loss %.3f  %s tokens/s", latest->step, recent_loss(log, 20), describe_count(rate, 3));
    if (!evaluated || !terminal_width(stderr)) line = format("%s  %6s left", line, describe_seconds(left));
    if (evaluated) say(stderr, "%s  held out %.3f, %.3f bits/byte", line, latest->val_loss, latest->val_bits_per_byte);
    else show_status(line);
}

// If the text starts with a conversation, prints the end of its question, and puts that in `ids`. Returns its tokens.
static long show_question(const Tokens *text, const Tokenizer *tokenizer, int *ids, FILE *to) {
    long end = 0;
    while (text->counts && !text->counts[end]) end++;
    long count = MIN(end, CLOSING_TOKENS / 2);
    SCOPED Bytes question = {0};
    for (long i = 0; i < count; i++) {
        ids[i] = token_at(text, end - count + i);
        append_bytes(&question, tokenizer->pieces[ids[i]]);
    }
    print_text(to, question.data, question.size, false);
    return count;
}

// Answers that are learned by heart must come out as they are. Other samples stay warm, because the colder a small
// model is, the more often it gets stuck in a run of blanks.
static double sample_temperature(const Learner *l) { return learns_answers(l) ? 0 : 0.8; }

// A list gets several, since each is one line.
static void show_sample(const Run *run, const LanguageModel *lm, FILE *to) {
    if (is_muted) return;
    TEMPORARY_STRINGS;
    const Learner *l = &run->learner;
    Options o = default_options();
    o.temperature = sample_temperature(l);
    say(to, "\nA sample%s:\n", learns_answers(l) ? ", for a question that it was trained on" : "");
    Tokens source = scored_text(run);
    int text[CLOSING_TOKENS + 1] = {lm->start_token};
    long asked = show_question(&source, &lm->tokenizer, text, to), count = MAX(1, asked);

    o.tokens = lm->tokenizer.size > 10000 ? CLOSING_TOKENS / 3 : CLOSING_TOKENS + 1 - count;
    long threads = thread_count();
    use_threads(busy_cores); // a token is little work, and more threads than cores would make it wait for each
    Writer writer = {.main = new_generator(&lm->model, 1, count + o.tokens)};
    for (long n = 0; n < (l->options.lines ? 8 : 1) && o.tokens > 0; n++) {
        forget_from(&writer, 0);
        stream_sample(to, &writer, lm, text, count, &o);
        o.tokens -= writer.written;
        o.seed++;
    }
    fputc('\n', to);
    fflush(to);
    free_arena(&writer.main.arena);
    free(writer.shown.data);
    use_threads(threads);
}

static void stop_early(Run *run, int signal_number) {
    save_checkpoint(run);
    if (!is_muted)
        notice("stopped and saved at step %ld. Go on with:\n  %s", run->learner.step,
               resuming_command(&run->learner.options, present_path(&run->folder)));
    leave_cluster();
    exit(128 + signal_number);
}

// A longer run is offered where the clock or --steps ended this one, its last weights were its best, and it has more to
// learn.
static void suggest_next(const Run *run, bool knows_all) {
    const Learner *l = &run->learner;
    const Options *o = &l->options;
    if (is_muted) return;
    const char *folder = present_path(&run->folder);
    say(stderr, "Next:\n  %s %s %s --temperature %g%s", quoted(program), l->text.counts ? "chat" : "sample",
        quoted_path(folder), sample_temperature(l), o->lines && !l->text.counts ? " --count 10" : "");

    const char *longer = o->minutes ? format("--minutes %g", 2 * fmax(o->minutes, round(run->state.seconds) / 60))
                                    : format("--steps %ld", 2 * l->step);
    bool has_few_steps_left = l->step > 0.9 * o->steps;
    if (!knows_all && run->state.best_step == l->step && !(o->minutes && has_few_steps_left))
        say(stderr, "  %s %s", resuming_command(o, folder), longer);
    else if (has_few_steps_left && is_auto(o) && !o->init && !o->shuffle && !l->text.counts)
        say(stderr, "The text is used up. For more sense, see \"Write like a book\" in docs/recipes.md.");
    if (MIXER == ATTENTION && !run->state.pretrained)
        say(stderr, "For a browser: make page MODEL=%s", quoted_path(folder));
}

static void say_result(const Options *o, const State *s) {
    say(stdout, "%s loss %.4f nats a token, %.4f bits per byte, over %ld tokens; %s in %s",
        holds_out(o) ? "held-out" : "training", s->final_loss, s->final_bits_per_byte, s->final_tokens,
        count_with("step", s->step), describe_seconds(s->seconds));
}

// Scores the last weights, unless the `last` evaluation has done just that, and the best. Saves, and sums up.
static void finish_run(Run *run, Score last) {
    const Learner *l = &run->learner;
    const Options *o = &l->options;
    State *s = &run->state;
    Tokens scored = scored_text(run);
    long windows = count_windows(&scored, o->context);
    bool is_whole = windows == count_windows(judged_text(run), o->context);
    Score on_subset = last; // all zeros if this process took no step
    if (!is_whole || last.windows != windows) last = score_windows(run, &l->lm, &scored, windows);

    bool turned_up = s->best_step != l->step && !isinf(s->subset_loss);
    LanguageModel best = turned_up ? load_best(run) : l->lm;
    Score score = turned_up ? score_windows(run, &best, &scored, windows) : last;

    // The subset may have misled. With --split end it decides alone, so that the fixed presets keep their bytes.
    if (last.loss < score.loss && o->split != SPLIT_END && on_subset.tokens) {
        save_best(run, on_subset.loss);
        turned_up = false;
        best = l->lm;
        score = last;
    }
    s->final_loss = score.loss;
    s->final_bits_per_byte = score.bits_per_byte;
    s->final_tokens = score.tokens;
    s->last_loss = last.loss;
    if (!is_whole) s->scored = format("%s %ld", s->scored, score.tokens);
    if (is_open(&run->folder) && !l->first_step && !exists_in(run->folder.handle, COMMAND_FILE))
        write_text(place_in(&run->folder, COMMAND_FILE), repeating_command(l));
    save_checkpoint(run);

    s->seconds = working_seconds() - run->clock_start;
    if (run->needed_seconds && l->step < o->steps)
        say(stdout, "The time was too short: it took %ld of the %ld steps that its answers need.", l->step, o->steps);
    s->step = l->step;
    say_result(o, s);
    if (!is_whole) say(stdout, "Those tokens are the start of that text.");
    if (passes_until(l, l->step) > 4) notice("it made %.0f passes over the text", passes_until(l, l->step));
    if (turned_up)
        say(stdout, "Held-out loss turned up after step %ld, so those weights are kept. The last ones score %.4f.",
            s->best_step, last.loss);
    if (learns_answers(l)) report_answers(run, &best, score);
    if (score.loss > log(best.model.shape.vocab)) notice("that is worse than guessing");

    show_sample(run, &best, stdout);
    suggest_next(run, learns_answers(l) && score.learned == score.windows);
}
