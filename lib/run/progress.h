// What a person sees of a run, from its first line to its last.
#pragma once
#include "../models/import.h"
#include "../models/stream.h"
#include "checkpoint.h"

static char *describe_seconds(double seconds) {
    long s = lround(fmin(seconds, 1e9));
    if (s >= 3600) return format("%ldh%02ldm", s / 3600, s / 60 % 60);
    return s >= 60 ? format("%ldm%02lds", s / 60, s % 60) : format("%lds", s);
}

static void notice_passes(double passes) {
    if (passes > 4) notice("%.0f passes over the text: the model may memorise it; the best weights are kept", passes);
}

static void announce(const Run *run) {
    if (this_rank) return;
    const Options *o = &run->options;
    const Model *m = &run->lm.model;
    fprintf(stderr, "model   %s parameters: layers %ld, heads %ld, width %ld, context %ld, vocabulary %ld\n",
            describe_count((double)m->parameters, 3), o->layers, o->heads, o->width, o->context, m->shape.vocab);
    fprintf(stderr, "variant %s, %s, %s\n", describe_switches(), option_text(o, find_option("optimizer")),
            option_text(o, find_option("precision")));
    fprintf(stderr, "text    %s tokens to train on, %s held out\n", describe_count((double)run->text.count, 3),
            describe_count((double)run->held_out.count, 3));
    fprintf(stderr, "plan    %s of %ld tokens, rate %.3g, dropout %g; about %s of memory, %ld thread%s%s\n",
            o->minutes ? format("%g minutes in steps", o->minutes) : format("%ld steps", o->steps), step_tokens(o),
            o->lr, o->dropout, describe_bytes(training_bytes(run, m->shape)), thread_count(),
            thread_count() > 1 ? "s" : "", rank_count > 1 ? format(" on each of %ld ranks", rank_count) : "");
    fprintf(stderr, "run     %s%s\n", quoted(o->out), run->step ? format(", from step %ld", run->step) : "");

    double head_share = (double)(m->shape.vocab * o->width) / (double)m->parameters;
    if (!o->init && head_share > 0.5 && m->shape.vocab > 4096)
        notice("the head is %.0f%% of this model's cost; --vocab 2048 trains a smaller tokenizer", 100 * head_share);
    if (!o->minutes) notice_passes(passes_over_text(run, o->steps));
    if (step_sequences(o) % rank_count)
        notice("some ranks will wait; --batch %ld would keep them all busy", round_up(o->batch, rank_count));
    if (o->precision == BF16 && !NATIVE_BF16) notice("this build only emulates bf16, which is slower than fp32");
    if (o->precision != BF16 && NATIVE_BF16)
        notice("--precision bf16 may be faster here; `%s bench` will tell", program);
    if (MIXER == ATTENTION && !m->mixer.tiled)
        notice("attend() was edited, so it runs in place of its fast twin in parts/tiled_attention.h");
    if (!HAS_THREADS && usable_cores() > 1) notice("this build has no OpenMP, so it uses only one core");
}

static void announce_start(Score score) {
    if (!this_rank) fprintf(stderr, "step     0  held out %.3f, %.3f bits/byte\n", score.loss, score.bits_per_byte);
}

static void announce_finished(const Run *run) {
    if (!this_rank)
        notice("%s is finished: %ld steps, held-out loss %.4f (%.4f bits per byte). To extend it, add --steps %ld",
               run->options.out, run->step, run->final.loss, run->final.bits_per_byte, 2 * run->step);
}

// A terminal gets one line that changes, and keeps the evaluations. A file gets those, and a line every ten seconds.
static void show_progress(const Run *run) {
    static double last_shown;
    const LogRow *latest = &run->log.rows[run->log.count - 1], *earlier = latest - MIN(20, run->step - 1);
    bool live = isatty(STDERR_FILENO) && !same(getenv("TERM"), "dumb"), evaluated = !isnan(latest->val_loss);
    if (this_rank || (!evaluated && now() - last_shown < (live ? 0.1 : 10))) return;
    last_shown = now();

    double done = progress(run), loss = 0,
           seconds = latest->seconds - (earlier > run->log.rows ? earlier[-1].seconds : 0);
    for (const LogRow *r = earlier; r <= latest; r++) loss += r->train_loss / (double)(latest - earlier + 1);
    char *rate = describe_count((double)((latest - earlier + 1) * step_tokens(&run->options)) / seconds, 3);
    char *left = describe_seconds((run->seconds - run->first_second) * (1 - done) / fmax(done, 1e-9));
    fprintf(stderr, "%sstep %5ld  loss %.3f  %s tokens/s", live ? "\r\033[K" : "", run->step, loss, rate);
    if (!live || !evaluated) fprintf(stderr, "  %6s left", left); // a terminal may have only 80 columns
    if (evaluated) fprintf(stderr, "  held out %.3f, %.3f bits/byte", latest->val_loss, latest->val_bits_per_byte);
    line_is_open = true;
    if (evaluated || !live) close_line();
    free(rate);
    free(left);
}

static void show_sample(const Run *run, const LanguageModel *lm, FILE *to) {
    if (this_rank) return;
    Options o = default_options();
    o.seed = run->options.seed;
    o.tokens = lm->tokenizer.size > 1000 ? 100 : 300;
    int text[301] = {lm->start_token};
    Writer writer = {.main = new_generator(&lm->model, 1, o.tokens + 1)};

    close_line();
    fputc('\n', to);
    stream_sample(to, &writer, &lm->tokenizer, text, 1, &o);
    fputc('\n', to);
    fflush(to);
    free_arena(&writer.main.arena);
}

static void stop_early(Run *run, int signal_number) {
    save_checkpoint(run);
    const char *launcher = rank_count > 1 ? format("mpirun -n %ld ", rank_count) : "";
    if (!this_rank)
        notice("stopped and saved at step %ld. Go on with:\n  %s%s resume %s%s%s", run->step, launcher, quoted(program),
               quoted(run->options.out), run->text_piped ? " TEXT" : "", run->val_piped ? " --val TEXT" : "");
    leave_cluster();
    exit(128 + signal_number);
}

// Scores the best weights on more of the held-out text, saves, and sums up.
static void finish_run(Run *run) {
    const Options *o = &run->options;
    bool turned_up = run->best_step != run->step;
    wait_for_ranks(); // they all read what rank 0 wrote
    LanguageModel best = turned_up ? open_model(o->out, false) : run->lm;
    run->final = score_text(&best, run->pass, &run->held_out, o->context, final_windows(run));
    if (!isfinite(run->final.loss)) fail_diverged(run);
    save_checkpoint(run);
    if (this_rank) return;

    printf("held-out loss %.4f nats a token, %.4f bits per byte, over %ld tokens; %ld steps in %s\n", run->final.loss,
           run->final.bits_per_byte, run->final.tokens, run->step, describe_seconds(now() - run->clock_start));
    if (turned_up)
        printf("Held-out loss turned up after step %ld (%.1f passes over the text), so those weights are kept.\n",
               run->best_step, passes_over_text(run, run->best_step));
    if (o->minutes) notice_passes(passes_over_text(run, run->step));
    if (run->final.loss > log((double)best.model.shape.vocab))
        notice("that is worse than guessing; try a lower --lr, or more steps");
    show_sample(run, &best, stdout);
    const char *folder = quoted(o->out);
    fprintf(stderr, "The curves are in %s. Next:\n  %s sample %s --prompt \"The \"\n  %s resume %s --steps %ld\n",
            quoted(in_folder(o->out, CURVES_FILE)), program, folder, program, folder, 2 * run->step);
}
