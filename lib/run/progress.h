// What a person sees of a run, from its first line to its last. All of it fits 80 columns.
#pragma once
#include "../models/stream.h"
#include "checkpoint.h"

static void notice_passes(double passes) {
    if (passes > 4) notice("%.0f passes over the text: the model may memorise it; the best weights are kept", passes);
}

static bool is_fast_here(Precision precision) {
    if (precision == BF16) return NATIVE_BF16;
    if (precision == INT16) return FAST_INT16;
    if (precision == INT8) return FAST_INT8;
    return true;
}

static void notice_doubts(const Run *run) {
    const Options *o = &run->options;
    const Model *m = &run->lm.model;
    double head_share = (double)(m->shape.vocab * o->width) / (double)m->parameters;
    if (!o->init && head_share > 0.5 && m->shape.vocab > 4096)
        notice("the head is %.0f%% of this model's cost; --vocab 2048 trains a smaller tokenizer", 100 * head_share);
    if (o->lr > 8 * usual_rate(run)) notice("--lr %g is far too high for most runs; %s", o->lr, advice_on_rate(run));
    if (!o->minutes && !is_auto(o)) notice_passes(passes_over_text(run, o->steps));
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
    if (is_auto(o) && !o->like && POS == ROTARY && MIXER == ATTENTION)
        notice("for a model that `export` takes, add --like %s", BLOCK == PARALLEL ? "gptj" : "llama");
}

static void announce(const Run *run) {
    if (is_muted) return;
    const Options *o = &run->options;
    const Model *m = &run->lm.model;
    const char *length = o->minutes ? format("%g minutes in steps", o->minutes) : format("%ld steps", o->steps);
    const char *memory = describe_bytes(fmax(training_bytes(run, m->shape), peak_megabytes() * 0x1p20));

    say(stderr, "model   %s parameters: layers %ld, heads %ld, width %ld, context %ld",
        describe_count((double)m->parameters, 3), o->layers, o->heads, o->width, o->context);
    if (o->window || o->conv || m->ngrams.count)
        say(stderr, "parts   window %ld, convolution %ld, match %ld, n-grams %ld in tables of %s rows", o->window,
            o->conv, o->match, o->ngrams, describe_count((double)m->shape.ngram_rows, 3));
    say(stderr, "variant %s, %s, %s", describe_switches(), text_of(o, "optimizer"), text_of(o, "precision"));
    say(stderr, "text    %s tokens to train on, %s held out, vocabulary %ld",
        describe_count((double)run->text.count, 3), describe_count((double)run->held_out.count, 3), m->shape.vocab);
    say(stderr, "plan    %s of %ld tokens, rate %.3g, dropout %g", length, step_tokens(o), o->lr, o->dropout);
    say(stderr, "machine about %s of memory, %ld thread%s%s", memory, thread_count(), thread_count() > 1 ? "s" : "",
        rank_count > 1 ? format(" on each of %d ranks", rank_count) : "");
    say(stderr, "run     %s%s", quoted(o->out), run->step ? format(", from step %ld", run->step) : "");
    notice_doubts(run);
    notice_presets(run);
}

static void announce_start(Score score) {
    say(stderr, "step     0  held out %.3f, %.3f bits/byte", score.loss, score.bits_per_byte);
}

static void announce_finished(const Run *run) {
    notice("%s is finished: %ld steps, held-out loss %.4f (%.4f bits per byte). To extend it, add --steps %ld",
           run->options.out, run->step, run->final.loss, run->final.bits_per_byte, 2 * run->step);
}

// A terminal gets one line that changes, and keeps the evaluations. A file gets those, and a line every ten seconds.
static void show_progress(const Run *run) {
    static double last_shown;
    const LogRow *latest = &run->log.rows[run->log.count - 1];
    const LogRow *earlier = latest - MIN(20, run->log.count - 1); // the loss and the speed are means from there on
    bool evaluated = !isnan(latest->val_loss);
    if (!evaluated && now() - last_shown < (is_live() ? 0.1 : 10)) return;
    last_shown = now();

    TEMPORARY_STRINGS;
    LogRow before = earlier > run->log.rows ? earlier[-1] : (LogRow){0};
    double done = progress(run), loss = 0, rate = (latest->tokens - before.tokens) / (latest->seconds - before.seconds);
    for (const LogRow *r = earlier; r <= latest; r++) loss += r->train_loss / (double)(latest - earlier + 1);
    const char *line = format("step %5ld  loss %.3f  %s tokens/s", run->step, loss, describe_count(rate, 3));
    const char *left = describe_seconds((run->seconds - run->first_second) * (1 - done) / fmax(done, 1e-9));

    if (!evaluated || !terminal_width(stderr)) line = format("%s  %6s left", line, left);
    if (evaluated) say(stderr, "%s  held out %.3f, %.3f bits/byte", line, latest->val_loss, latest->val_bits_per_byte);
    else show_status(line);
}

// Prints what comes before the first reply of the held-out conversations, and puts it in `text`. Returns its tokens.
static long show_question(const Tokens *held_out, const Tokenizer *tokenizer, int *text, FILE *to) {
    if (!held_out->counts) return 0;
    long end = 0;
    while (!held_out->counts[end]) end++;
    long count = MIN(end, CLOSING_TOKENS / 2);
    SCOPED Bytes question = {0};
    for (long i = 0; i < count; i++) {
        text[i] = token_at(held_out, end - count + i);
        append(&question, tokenizer->pieces[text[i]].data, tokenizer->pieces[text[i]].size);
    }
    print_text(to, question.data, question.size, false, true);
    return count;
}

static void show_sample(const Run *run, const LanguageModel *lm, FILE *to) {
    if (is_muted) return;
    TEMPORARY_STRINGS;
    close_line();
    fputc('\n', to);
    int text[CLOSING_TOKENS + 1] = {lm->start_token};
    long asked = show_question(&run->held_out, &lm->tokenizer, text, to), count = MAX(1, asked);

    Options o = default_options();
    o.seed = run->options.seed;
    o.tokens = lm->tokenizer.size > 1000 ? CLOSING_TOKENS / 3 : CLOSING_TOKENS + 1 - count;
    Writer writer = {.main = new_generator(&lm->model, 1, count + o.tokens)};
    stream_sample(to, &writer, lm, text, count, &o);
    fputc('\n', to);
    fflush(to);
    free_arena(&writer.main.arena);
    free(writer.shown.data);
}

static void stop_early(Run *run, int signal_number) {
    save_checkpoint(run);
    const char *launcher = rank_count > 1 ? format("mpirun -n %d ", rank_count) : "";
    if (!is_muted)
        notice("stopped and saved at step %ld. Go on with:\n  %s%s resume %s%s%s", run->step, launcher, quoted(program),
               quoted(run->options.out), run->text_piped ? " TEXT" : "", run->val_piped ? " --val TEXT" : "");
    leave_cluster();
    exit(128 + signal_number);
}

// On one line, to be copied.
static void print_repeating_command(const Run *run) {
    Options o = run->options;
    o.given.minutes = o.given.steps = o.given.label = false;
    o.given.heads = o.given.precision = true;
    fprintf(stderr, "To repeat this run by its steps:\n  %s", quoted(program));
    for (long i = 0; i < o.argument_count; i++) fprintf(stderr, " %s", quoted(o.arguments[i]));
    EACH_OPTION (option)
        if (*was_given(&o, option) && (option->commands & SAVED || is_one_of(option->field, "val|tokenizer")))
            fprintf(stderr, *option->value_name ? " %s %s" : " %s", flag_of(option), quoted(option_text(&o, option)));
    fprintf(stderr, " --steps %ld\n", run->step);
}

// Scores the best weights on more of the held-out text, saves, and sums up.
static void finish_run(Run *run) {
    const Options *o = &run->options;
    LanguageModel best = load_best(run);
    run->final = score_text(&best, run->pass, &run->held_out, o->context, final_windows(run), NULL);
    if (!isfinite(run->final.loss)) fail_diverged(run);
    save_checkpoint(run);
    if (is_muted) return;

    say(stdout, "held-out loss %.4f nats a token, %.4f bits per byte, over %ld tokens; %ld steps in %s",
        run->final.loss, run->final.bits_per_byte, run->final.tokens, run->step,
        describe_seconds(working_seconds() - run->clock_start));
    if (run->best_step != run->step)
        say(stdout, "Held-out loss turned up after step %ld (%.1f passes over the text), so those weights are kept.",
            run->best_step, passes_over_text(run, run->best_step));
    if (o->minutes && !is_auto(o)) notice_passes(passes_over_text(run, run->step));
    if (run->final.loss > log((double)best.model.shape.vocab))
        notice("that is worse than guessing; %s", o->lr > usual_rate(run) ? advice_on_rate(run) : "try more steps");

    show_sample(run, &best, stdout);
    if (is_auto(o)) print_repeating_command(run);
    const char *folder = quoted(o->out);
    const char *use = run->text.counts ? format("chat %s", folder) : format("sample %s --prompt \"The \"", folder);
    say(stderr, "The curves are in %s. Next:\n  %s %s\n  %s resume %s --steps %ld",
        quoted(in_folder(o->out, CURVES_FILE)), program, o->lines ? format("sample %s --count 10", folder) : use,
        program, folder, 2 * run->step);
}
