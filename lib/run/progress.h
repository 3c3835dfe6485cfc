// What a person sees of a run, from its first line to its last. All of it fits 80 columns.
#pragma once
#include "../models/stream.h"
#include "answers.h"
#include "checkpoint.h"
#include "hints.h"
#include "presets.h"

static void notice_passes(const Run *run, double passes) {
    if (passes > 4 && holds_out(run))
        notice("%.0f passes over the text: the model may memorise it; the best weights are kept", passes);
}

static bool is_fast_here(Precision precision) {
    if (precision == BF16) return NATIVE_BF16;
    if (precision == INT16) return FAST_INT16;
    if (precision == INT8 || precision == MIXED) return FAST_INT8;
    return true;
}

static void notice_doubts(const Run *run) {
    const Options *o = &run->options;
    const Model *m = &run->lm.model;
    double head_share = (double)(m->shape.vocab * o->width) / (double)m->parameters;
    if (!o->init && head_share > 0.5 && m->shape.vocab > 4096)
        notice("the head is %.0f%% of this model's cost; --vocab 2048 trains a smaller tokenizer", 100 * head_share);
    if (o->lr > 8 * usual_rate(run)) notice("--lr %g is far too high for most runs; %s", o->lr, advice_on_rate(run));
    if (!o->minutes && !run->fitted) notice_passes(run, passes_over_text(run, o->steps));
    if (run->text.counts && holds_out(run) && !o->val && run->text.window_count < 1000)
        notice("the answers that are held out are not learned; --split none trains on all");
    if (learns_answers(run)) notice("every conversation is trained on, and none is held out");
    if (step_sequences(o) % rank_count)
        notice("some ranks will wait; --batch %ld would keep them all busy", round_up(o->batch, rank_count));
    if (!is_fast_here((Precision)o->precision))
        notice("this build has no fast %s, so fp32 would be quicker", text_of(o, "precision"));
    notice_edits();
}

static void notice_presets(const Run *run) {
    const Options *o = &run->options;
    if (!o->given.preset && !o->given.width && !o->vocab && !o->init && !run->step)
        notice("--preset auto gives a better model in the same time");
    if (is_auto(o) && !o->like && !o->init && like_that_exports())
        notice("for llama.cpp or transformers, at a cost of about 0.2 bits a byte, add --like %s", like_that_exports());
}

// The parts that the model has, as in "window 128, convolution 4".
static void announce_parts(const Model *m) {
    Shape s = m->shape;
    SCOPED Bytes parts = {0};
    if (s.window) add_to_list(&parts, format("window %ld", s.window));
    if (s.conv) add_to_list(&parts, format("convolution %ld", s.conv));
    if (s.match) add_to_list(&parts, format("match %ld", s.match));
    if (s.ngrams > 1) add_to_list(&parts, format("n-grams up to %ld", s.ngrams));
    if (m->ngrams.count)
        append_format(&parts, "; %s more numbers in tables",
                      describe_count((double)(m->parameters - dense_parameters(m)), 3));
    if (parts.size) say(stderr, "parts   %s", parts.data);
}

static void announce(const Run *run) {
    if (is_muted) return;
    const Options *o = &run->options;
    const Model *m = &run->lm.model;
    bool by_steps = !o->minutes || run->ends_by_steps;
    const char *length =
        by_steps ? count_with("step", (double)o->steps) : format("%s in steps", count_with("minute", o->minutes));
    if (o->minutes && run->ends_by_steps) length = format("at most %s", length);
    const char *memory = describe_bytes(fmax(training_bytes(run, m->shape), peak_megabytes() * 0x1p20));

    say(stderr, "model   %s parameters: layers %ld, heads %ld, width %ld, context %ld",
        describe_count((double)dense_parameters(m), 3), o->layers, o->heads, o->width, o->context);
    announce_parts(m);
    say(stderr, "variant %s, %s, %s", describe_switches(), text_of(o, "optimizer"), text_of(o, "precision"));
    say(stderr, "text    %s tokens to train on, %s held out, vocabulary %ld",
        describe_count((double)run->text.count, 3), describe_count((double)run->held_out.count, 3), m->shape.vocab);
    say(stderr, "plan    %s of %ld tokens, rate %.3g, dropout %g", length, step_tokens(o), o->lr, o->dropout);
    say(stderr, "machine about %s of memory, %s%s", memory, count_with("thread", (double)thread_count()),
        rank_count > 1 ? format(" on each of %d ranks", rank_count) : "");
    say(stderr, "run     %s%s", quoted(o->out), run->step ? format(", from step %ld", run->step) : "");
    notice_doubts(run);
    notice_presets(run);
}

static void announce_start(Score score) {
    say(stderr, "step     0  held out %.3f, %.3f bits/byte", score.loss, score.bits_per_byte);
}

static const char *name_of_loss(const Run *run) { return holds_out(run) ? "held-out loss" : "training loss"; }

static void announce_finished(const Run *run) {
    const char *more = is_used_up(run) ? "Its text is used up, so only more text would improve it"
                                       : format("To extend it, add %s", longer_option(run));
    notice("%s is finished: %s, %s %.4f (%.4f bits per byte). %s", run->options.out,
           count_with("step", (double)run->step), name_of_loss(run), run->final.loss, run->final.bits_per_byte, more);
}

// At the pace of the latest steps, or by the clock, whichever ends the run first.
static double seconds_left(const Run *run, double tokens_per_second) {
    const Options *o = &run->options;
    double by_steps = (double)((o->steps - run->step) * step_tokens(o)) / tokens_per_second;
    if (!o->minutes) return by_steps;
    return progress(run) == 1 ? 0 : fmin(60 * o->minutes - run->seconds, run->ends_by_steps ? by_steps : INFINITY);
}

// A terminal gets one line that changes, and keeps the evaluations. A file gets those, and a line every ten seconds.
// The training loss is the mean of the last 20 steps, and so is the speed.
static void show_progress(const Run *run) {
    static double last_shown;
    const LogRow *latest = &run->log.rows[run->log.count - 1];
    bool evaluated = !isnan(latest->val_loss);
    if (!evaluated && (run->log.count == 1 || now() - last_shown < (is_live() ? 0.1 : 10))) return;
    last_shown = now();

    TEMPORARY_STRINGS;
    long count = MIN(20, run->log.count);
    double loss = 0;
    for (long i = 0; i < count; i++) loss += latest[-i].train_loss / (double)count;
    LogRow before =
        run->log.count > 1 ? latest[-MIN(20, run->log.count - 1)] : (LogRow){0}; // step 1 includes the start
    double rate = (latest->tokens - before.tokens) / (latest->seconds - before.seconds);

    const char *line = format("step %5ld  mean loss %.3f  %s tokens/s", run->step, loss, describe_count(rate, 3));
    if (!evaluated || !terminal_width(stderr))
        line = format("%s  %6s left", line, describe_seconds(seconds_left(run, rate)));
    if (evaluated) say(stderr, "%s  held out %.3f, %.3f bits/byte", line, latest->val_loss, latest->val_bits_per_byte);
    else show_status(line);
}

// Prints the end of the question that a text starts with, and puts it in `text`. Returns its tokens.
static long show_question(const Tokens *held_out, const Tokenizer *tokenizer, int *text, FILE *to) {
    long end = question_length(held_out);
    long count = MIN(end, CLOSING_TOKENS / 2);
    SCOPED Bytes question = {0};
    for (long i = 0; i < count; i++) {
        text[i] = token_at(held_out, end - count + i);
        append(&question, tokenizer->pieces[text[i]].data, tokenizer->pieces[text[i]].size);
    }
    print_text(to, question.data, question.size, false, true);
    return count;
}

// With settings that read well. A list gets several, since each is one line.
static void show_sample(const Run *run, const LanguageModel *lm, FILE *to) {
    if (is_muted) return;
    TEMPORARY_STRINGS;
    Options o = default_options();
    const Tokens *source = scored_text(run);
    bool is_known = question_length(source) && is_trained_question(run, source);
    o.temperature = is_known ? 0 : 0.7;
    o.min_p = 0.1;
    if (lm->tokenizer.size > 1000 && !run->text.counts) o.repeat_penalty = 1.15; // for words; letters must repeat
    const char *penalty = o.repeat_penalty > 1 ? format(" --repeat-penalty %g", o.repeat_penalty) : "";
    const char *question = question_length(source) ? ", for a question it was not trained on" : "";
    if (is_known) say(to, "\nA sample, at --temperature 0, for a question that it was trained on:\n");
    else say(to, "\nA sample, at --temperature %g --min-p %g%s%s:\n", o.temperature, o.min_p, penalty, question);
    int text[CLOSING_TOKENS + 1] = {lm->start_token};
    long asked = show_question(source, &lm->tokenizer, text, to), count = MAX(1, asked);

    o.tokens = lm->tokenizer.size > 10000 ? CLOSING_TOKENS / 3 : CLOSING_TOKENS + 1 - count;
    long threads = thread_count();
    use_threads(busy_cores); // a token is little work, and more threads than cores would make it wait for each
    Writer writer = {.main = new_generator(&lm->model, 1, count + o.tokens)};
    for (long n = 0; n < (run->options.lines ? 8 : 1) && o.tokens > 0; n++) {
        o.seed = n ? (long)(subkey(run->options.seed, n) >> 1) : run->options.seed;
        forget_from(&writer, 0);
        stream_sample(to, &writer, lm, text, count, &o);
        o.tokens -= writer.written;
    }
    fputc('\n', to);
    fflush(to);
    free_arena(&writer.main.arena);
    free(writer.shown.data);
    use_threads(threads);
}

static void stop_early(Run *run, int signal_number) {
    save_checkpoint(run);
    if (!is_muted) notice("stopped and saved at step %ld. Go on with:\n  %s", run->step, resume_command(run));
    leave_cluster();
    exit(128 + signal_number);
}

// More training is offered only where it can help.
static void suggest_next(const Run *run) {
    const Options *o = &run->options;
    const char *folder = quoted(o->out), *use = format("sample %s --prompt \"The \"", folder);
    if (run->text.counts) use = format("chat %s%s", folder, learns_answers(run) ? " --temperature 0" : "");
    if (o->lines) use = format("sample %s --count 10", folder);

    if (is_auto(o)) fprintf(stderr, "To repeat this run by its steps:\n  %s\n", repeating_command(run));
    say(stderr, "The curves are in %s. Next:\n  %s %s", quoted(in_folder(o->out, CURVES_FILE)), quoted(program), use);
    if (learns_answers(run) && run->final.learned == run->final.windows) return;
    if (run->best_step == run->step && !is_used_up(run))
        say(stderr, "  %s %s", resume_command(run), longer_option(run));
    else say(stderr, "A longer run would not help, but more text would. Train on all of it, with --init %s.", folder);
}

// Scores the best weights on final_windows(), unless the `last` evaluation has done just that. Saves, and sums up.
static void finish_run(Run *run, Score last) {
    const Options *o = &run->options;
    LanguageModel best = load_best(run);
    long windows = MIN(final_windows(run), count_windows(scored_text(run), o->context));
    bool is_scored = run->best_step == run->step && last.windows == windows; // by the last step's evaluation
    run->final = is_scored ? last : score_text(&best, run->pass, scored_text(run), o->context, windows, NULL);
    if (!isfinite(run->final.loss)) fail_diverged(run);
    save_checkpoint(run);
    if (is_muted) return;

    say(stdout, "%s %.4f nats a token, %.4f bits per byte, over %ld tokens; %ld steps in %s", name_of_loss(run),
        run->final.loss, run->final.bits_per_byte, run->final.tokens, run->step,
        describe_seconds(working_seconds() - run->clock_start));
    if (run->best_step != run->step)
        say(stdout, "Held-out loss turned up after step %ld (%.1f passes over the text), so those weights are kept.",
            run->best_step, passes_over_text(run, run->best_step));
    if (learns_answers(run))
        say(stdout, "Of the %ld answers that were checked, it knows %ld word for word.", run->final.windows,
            run->final.learned);
    if (o->minutes && !run->fitted) notice_passes(run, passes_over_text(run, run->step));
    if (o->minutes && !o->init && run->step < 20)
        notice("there was time for only %s, so the model has learned next to nothing; give more --minutes",
               count_with("step", (double)run->step));
    if (run->final.loss > log((double)best.model.shape.vocab))
        notice("that is worse than guessing; %s", o->lr > usual_rate(run) ? advice_on_rate(run) : "try more steps");

    show_sample(run, &best, stdout);
    suggest_next(run);
}
