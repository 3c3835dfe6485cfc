// train.c: trains a transformer language model on text. model.h has the model; this file has the learning:
// draw a batch, measure the loss, follow its gradient back to every weight, nudge each weight, and again.
//
// A Run (lib/run.h) holds the options (lib/options.h), the text as tokens, the model, and the optimizer's memory.
#include "model.h"

#include "lib/commands/commands.h"
#include "lib/muon.h"

// ---- Batches --------------------------------------------------------------------------------------------------------

// Sequence n of the run starts a share (offset + n * golden ratio) mod 1 of the way through the text. Like random
// draws, neighbours are unrelated; unlike them, the starts cover the text evenly before they come near each other.
static void fill_batch(const Run *run, Pass *p) {
    uint64_t offset = key_for(run->options.seed, "batches"), golden_ratio = 0x9e3779b97f4a7c15; // as shares of 2^64
    for (long s = 0; s < p->sequences; s++) {
        uint64_t n = run->step * step_sequences(&run->options) + p->first_sequence + s;
        double share = (double)((offset + n * golden_ratio) >> 11) / 0x1p53; // overflow takes the mod
        set_sequence(p, s, &run->text, (long)(share * (double)(run->text.count - p->length)));
    }
}

// Leaves in the model the gradient of the mean loss over one step's tokens, and returns that loss. Gradients add up,
// so a step may be taken a batch at a time (--accumulate), or shared out among machines (MPI ranks).
static double compute_gradient(Run *run) {
    const Options *o = &run->options;
    Model *m = &run->lm.model;
    Pass p = run->pass;
    p.dropout = (real)o->dropout, p.dropout_key = subkey(key_for(o->seed, "dropout"), run->step);
    double loss = 0, share = 1.0 / (double)step_tokens(o);
    long first = share_start(step_sequences(o), this_rank), last = share_start(step_sequences(o), this_rank + 1);
    for (p.first_sequence = first; p.first_sequence < last; p.first_sequence += p.sequences) {
        p.sequences = MIN(p.sequences, last - p.first_sequence);
        fill_batch(run, &p);
        forward(m, &p);
        loss += share * cross_entropy(m, &p, (real)share);
        backward(m, &p);
    }
    sum_gradients_across_ranks(m), sum_across_ranks(&loss, 1);
    return loss;
}

// ---- The learning rate ----------------------------------------------------------------------------------------------

// How far the run has come, from 0 to 1. By the clock, it leaves time for the last evaluation.
static double progress(const Run *run) {
    const Options *o = &run->options;
    if (!o->minutes) return (double)(run->step - run->first_step) / (double)(o->steps - run->first_step);
    if (run->step == run->first_step) return 0;
    double scored = (double)MIN(final_windows(run) * o->context, run->held_out.count);
    double trained = (double)(run->step * step_tokens(o));
    double scoring_seconds = run->seconds * scored / trained / 3; // a forward is a third of a step
    return fmin(1, (run->seconds + scoring_seconds - run->first_second) / (60 * o->minutes - run->first_second));
}

// The rate rises while AdamW's averages are still poor, holds, and then falls to zero so that the noise settles.
static double learning_rate(const Run *run) {
    const Options *o = &run->options;
    double steps = (double)(run->step - run->first_step + 1), done = progress(run);
    double rise = o->minutes ? fmax(done, 1e-3) / 0.1 : steps / (0.1 * (double)(o->steps - run->first_step));
    if (o->given.warmup) rise = o->warmup ? steps / (double)o->warmup : 1;
    double fall = o->cooldown ? (1 - done) / o->cooldown : 1;
    return o->lr * fmin(1, fmin(rise, fall));
}

// ---- AdamW ----------------------------------------------------------------------------------------------------------

// The length of the whole gradient as one vector. It is summed in fixed parts, so that threads do not change the order.
static double gradient_norm(const Model *m) {
    TIMED("gradient norm", 0);
    enum { PARTS = 64 };
    double parts[PARTS], total = 0;
#pragma omp parallel for
    for (long part = 0; part < PARTS; part++) {
        double squares = 0;
        for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
            for (long i = t->gradient.rows * part / PARTS; i < t->gradient.rows * (part + 1) / PARTS; i++)
                squares += dot(row(t->gradient, i), row(t->gradient, i), t->gradient.columns);
        parts[part] = squares;
    }
    for (long part = 0; part < PARTS; part++) total += parts[part];
    return sqrt(total);
}

// For each weight w, with gradient g:
//   mean = beta1 mean + (1 - beta1) g          square = beta2 square + (1 - beta2) g^2
//   w -= rate (mean / (sqrt(square) + epsilon) + decay w)
// So a weight moves by about `rate` if its gradient keeps its sign, however large that gradient is, and by a quarter of
// that if it is noise. Both averages start at zero, and dividing them by 1 - beta^step takes that bias out. The same
// pass scales g by `clip_scale`, and clears it for the next step.
static void adamw(Run *run, real clip_scale, double rate) {
    TIMED("adamw", 0);
    const Options *o = &run->options;
    const Model *m = &run->lm.model;
    const real beta1 = 0.9f, beta2 = (real)o->beta2, epsilon = 1e-8f;
    real step_size = (real)(rate / (1 - pow(beta1, (double)run->step)));
    real unbias = (real)(1 / (1 - pow(beta2, (double)run->step)));
#pragma omp parallel firstprivate(clip_scale, beta2, step_size, unbias)
    for (long n = 0; n < m->tensor_count; n++) {
        const Tensor *t = &m->tensors[n];
        if (muon_takes(o, t)) continue;
        real keep = t->role == GAIN || t->role == BIAS ? 1 : (real)(1 - rate * o->weight_decay);
#pragma omp for nowait
        for (long i = 0; i < t->value.rows; i++) {
            real *w = row(t->value, i), *gradient = row(t->gradient, i);
            real *mean = row(run->moments[n].mean, i), *square = row(run->moments[n].square, i);
#pragma omp simd
            for (long j = 0; j < t->value.columns; j++) {
                real g = clip_scale * gradient[j];
                mean[j] = beta1 * mean[j] + (1 - beta1) * g;
                square[j] = beta2 * square[j] + (1 - beta2) * g * g;
                w[j] = keep * w[j] - step_size * mean[j] / (square_root(unbias * square[j]) + epsilon);
                gradient[j] = 0;
            }
        }
    }
}

// ---- One step, and the loop -----------------------------------------------------------------------------------------

// Clipping shortens a gradient that is longer than --clip, so that one odd batch cannot undo the run.
static void update_weights(Run *run, double norm, double rate) {
    const Options *o = &run->options;
    real clip_scale = o->clip && norm > o->clip ? (real)(o->clip / norm) : 1;
    if (same(o->optimizer, "muon")) muon(run, clip_scale, rate), rate *= MUON_ADAMW_SHARE;
    adamw(run, clip_scale, rate);
}

static LogRow train_step(Run *run) {
    LogRow entry = {.lr = learning_rate(run), .val_loss = NAN};
    entry.train_loss = compute_gradient(run);
    entry.grad_norm = gradient_norm(&run->lm.model);
    entry.step = (double)++run->step, entry.tokens = entry.step * (double)step_tokens(&run->options);
    if (!isfinite(entry.train_loss) || !isfinite(entry.grad_norm)) fail_diverged(run);
    update_weights(run, entry.grad_norm, entry.lr);
    return entry;
}

// Training loss can fall by memorising; loss on held-out text cannot. The weights that do best on it are the ones kept.
static Score evaluate(Run *run) {
    Score score = score_text(&run->lm.model, run->pass, &run->lm.tokenizer, &run->held_out, run->subset_windows);
    if (!isfinite(score.loss)) fail_diverged(run);
    if (score.loss < run->best_loss) save_best(run, score.loss);
    return score;
}

static bool is_due(const Run *run, long every) { return every && run->step % every == 0; }

static void train(Run *run) {
    const Options *o = &run->options;
    announce(run);
    if (o->init && !run->step) announce_start(evaluate(run));
    while (progress(run) < 1) {
        LogRow entry = train_step(run);
        int stop = check_clock_and_signals(run);
        entry.seconds = run->seconds;
        if (is_due(run, o->eval_every) || progress(run) == 1) {
            Score score = evaluate(run);
            entry.val_loss = score.loss, entry.val_bits_per_byte = score.bits_per_byte;
        }
        log_step(run, entry);
        show_progress(run, progress(run));
        if (progress(run) == 1) break;
        if (stop) stop_early(run, stop);
        if (is_due(run, o->sample_every)) show_sample(run, &run->lm.model, stderr);
        if (is_due(run, o->save_every) || now() > run->next_save) save_run(run);
    }
    finish_run(run);
}

int main(int count, char **words) {
    Options options = begin_program(count, words);
    if (options.command == TRAIN || options.command == RESUME) {
        Run run = options.command == TRAIN ? start_run(&options) : resume_run(&options);
        if (run.final.tokens) announce_finished(&run);
        else train(&run);
    } else run_command(&options);
    return end_program(&options);
}
