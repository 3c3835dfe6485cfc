// train.c: trains a transformer language model on text. model.h has the model; this file has the learning:
// draw a batch, measure the loss, follow its gradient back to every weight, nudge each weight, and again.
//
// A Learner (lib/run/learner.h) holds the options, the text as tokens, the model, and the number of the step. A Run
// (lib/run/run.h) adds the held-out text, the clock and a folder.
#include "model.h"

#include "lib/commands/commands.h"
#include "parts/optimizers.h"

// ---- Batches --------------------------------------------------------------------------------------------------------

// Sequences come from all over the text: number n starts a fraction (offset + n * golden ratio) mod 1 of the way in.
// Like random draws, neighbours are unrelated; unlike them, the starts cover the text evenly before they come close.
static long start_of(const Learner *l, long sequence) {
    uint64_t offset = key_for(l->options.seed, "batches"), golden_ratio = 0x9e3779b97f4a7c15; // in units of 2^-64
    uint64_t n = l->step * step_sequences(&l->options) + sequence;
    if (l->text.passes) return l->text.windows[n % l->text.window_count].start; // answers come shuffled already

    double fraction = random_uniform(offset + n * golden_ratio); // overflow takes the mod
    return sequence_start(&l->text, fraction, l->options.context);
}

static void fill_batch(const Learner *l, Pass *p) {
    for (long s = 0; s < p->sequences; s++) set_sequence(p, s, &l->text, start_of(l, p->first_sequence + s));
}

// How many of a step's targets count in the loss. In a conversation only the assistant's tokens do.
static long counted_targets(const Learner *l) {
    long count = 0;
    for (long s = 0; s < step_sequences(&l->options); s++) {
        long start = start_of(l, s);
        for (long t = 0; t < l->options.context; t++)
            if (target_at(&l->text, start + t) >= 0) count++;
    }
    return count;
}

// The learner's buffers, with this step's settings for training.
static Pass training_pass(const Learner *l) {
    const Options *o = &l->options;
    Pass p = l->pass;
    p.training = true;
    p.precision = o->precision;
    p.dropout = o->dropout;
    p.ngram_dropout = o->ngram_dropout;
    p.dropout_key = subkey(key_for(o->seed, "dropout"), l->step);
    return p;
}

// Leaves in the model the objective's gradient over one step's tokens, and returns their mean loss. Gradients add up,
// so a step may be taken a batch at a time (--accumulate), or shared out among machines (MPI ranks).
static double compute_gradient(Learner *l) {
    Model *m = &l->lm.model;
    Pass p = training_pass(l);
    Range own = share_of_this_rank(step_sequences(&l->options)); // all of the sequences, without MPI
    double loss = 0, share = 1.0 / fmax(1, counted_targets(l));

    for (const Tensor *t = m->tensors; t->name; t++)
        if (t->optimizer->prepare) t->optimizer->prepare(t); // as a schedule-free one does: see parts/tensor.h

    for (p.first_sequence = own.first; p.first_sequence < own.end; p.first_sequence += p.sequences) {
        p.sequences = MIN(p.sequences, own.end - p.first_sequence);
        fill_batch(l, &p);
        forward(m, &p);
        if (l->options.negatives) loss += share * sampled_cross_entropy(m, &p, l->chances, share);
        else loss += share * cross_entropy(m, &p, share);
        backward(m, &p);
    }

    sum_gradients_across_ranks(m, own, p.length);
    return sum_across_ranks(loss);
}

// ---- The learning rate ----------------------------------------------------------------------------------------------

// How much of the warm-up is done; over 1 once it is. It lasts a tenth of the run, unless --warmup gives its steps.
static double warmed_up(const Learner *l, double progress) {
    const Options *o = &l->options;
    double steps = l->step - l->first_step + 1;
    if (o->given.warmup) return o->warmup ? steps / o->warmup : 1;
    if (o->minutes) return fmax(progress, 1e-3) / 0.1;
    return steps / (0.1 * (o->steps - l->first_step));
}

// The rate rises while AdamW's averages are still poor (warm-up), holds, and then falls to zero so that the noise
// settles (cooldown). `progress` goes from 0 to 1, by the steps or by the clock.
static double learning_rate(const Learner *l, double progress) {
    const Options *o = &l->options;
    double fall = o->cooldown ? (1 - progress) / o->cooldown : 1;
    return o->lr * fmin(1, fmin(warmed_up(l, progress), fall));
}

// ---- AdamW ----------------------------------------------------------------------------------------------------------

// For each weight w, with gradient g:
//   mean = beta1 mean + (1 - beta1) g          square = beta2 square + (1 - beta2) g^2
//   w -= rate (mean / (sqrt(square) + epsilon) + decay w)
// So a weight moves by about `rate` if its gradient keeps its sign, however large that gradient is, and by much less if
// it is noise. Both averages start at zero, and dividing them by 1 - beta^step takes that bias out. The same pass
// scales g by `clip_scale`, and clears it for the next step. Every thread calls this, and they split the rows.
static void adamw(const Tensor *t, const Update *u) {
    const real beta1 = 0.9f, beta2 = u->beta2, epsilon = 1e-8f, clip_scale = u->clip_scale;
    double rate = u->rate * t->rate_share;
    real step_size = rate / (1 - pow(beta1, u->step));
    real unbias = 1 / (1 - pow(beta2, u->step));
    real keep = 1 - rate * t->decay;

#pragma omp for nowait
    for (long i = 0; i < t->value.rows; i++) {
        real *w = row(t->value, i), *gradient = row(t->gradient, i);
        real *mean = row(t->state[0], i), *square = row(t->state[1], i);
        VECTORISED (j, t->value.columns) {
            real g = clip_scale * gradient[j];
            mean[j] = beta1 * mean[j] + (1 - beta1) * g;
            square[j] = beta2 * square[j] + (1 - beta2) * g * g;
            w[j] = keep * w[j] - step_size * mean[j] / (square_root(unbias * square[j]) + epsilon);
            gradient[j] = 0;
        }
    }
}

static const Optimizer ADAMW_OPTIMIZER = {"adamw", adamw, {"mean", "square"}};

// How each tensor learns. Weight decay pulls the matrices towards zero, and leaves gains and biases alone.
static void choose_optimizer(const Options *o, Tensor *t) {
    t->optimizer = &ADAMW_OPTIMIZER;
    t->rate_share = 1;
    t->decay = is_vector(t) ? 0 : o->weight_decay;
    if (o->optimizer != ADAMW) offers[o->optimizer](t);

    // A new model's untied embedding starts 50 times as large as a tied one, so it needs larger steps.
    if (t->role == UNTIED_EMBEDDING) {
        double boost = o->embedding_boost ? o->embedding_boost : o->init ? 1 : NEW_EMBEDDING_BOOST;
        t->rate_share *= boost;
        t->decay /= boost;
    }
    if (o->freeze_head && (t->role == HEAD || t->role == EMBEDDING)) t->optimizer = &FROZEN;
    offer_to_tables(t, o->ngram_lr / o->lr);
}

// ---- One step -------------------------------------------------------------------------------------------------------

// The length of the whole gradient as one vector. It is summed in a fixed number of pieces, so that the order of the
// sum does not depend on the threads.
static double gradient_norm(const Model *m) {
    TIMED("gradient norm", 0);
    double pieces[PIECES] = {0}, total = 0;
    IN_PARALLEL (piece, PIECES) {
        double squares = 0;
        for (const Tensor *t = m->tensors; t->name; t++)
            EACH_IN_PIECE (i, t->gradient.rows, piece) {
                fetch_ahead(i, t->gradient);
                squares += dot(row(t->gradient, i), row(t->gradient, i), t->gradient.columns);
            }
        pieces[piece] = squares;
    }

    for (long piece = 0; piece < PIECES; piece++) total += pieces[piece];
    return sqrt(total);
}

// Clipping shortens a gradient that is longer than --clip, so that one odd batch cannot undo the run.
static void update_weights(Learner *l, double length, double rate) {
    const Options *o = &l->options;
    const Model *m = &l->lm.model;
    real clip_scale = o->clip && length > o->clip ? o->clip / length : 1;
    Update update = {l->step, rate, clip_scale, o->beta2, o->muon_rounds, o->precision};

    for (const Optimizer **optimizer = l->optimizers; *optimizer; optimizer++) {
        TIMED((*optimizer)->name, 0);
#pragma omp parallel
        for (const Tensor *t = m->tensors; t->name; t++)
            if (t->optimizer == *optimizer) t->optimizer->update(t, &update);
    }
}

// A batch, forward, the loss and backward, which are all in compute_gradient(); and then the update.
static LogRow train_step(Learner *l, double progress) {
    LogRow entry = {.lr = learning_rate(l, progress), .val_loss = NAN};
    entry.train_loss = compute_gradient(l);
    entry.grad_norm = gradient_norm(&l->lm.model);
    record_step(l); // for --stats

    l->step++;
    if (!isfinite(entry.train_loss) || !isfinite(entry.grad_norm)) fail_diverged(l);
    update_weights(l, entry.grad_norm, entry.lr);
    return entry;
}

// ---- The loop -------------------------------------------------------------------------------------------------------

// Validation. Training loss can fall by memorising; loss on held-out text cannot. The weights that do best on it are
// the ones kept. With --split none there is no such text, and the last weights are kept.
static Score evaluate(Run *run) {
    const Learner *l = &run->learner;
    save_stats(run);
    if (!holds_out(&l->options)) return (Score){NAN, NAN};
    Score score = score_windows(run, &l->lm, &run->held_out, run->state.subset_windows);
    if (score.loss < run->state.subset_loss) save_best(run, score.loss);
    return score;
}

static bool is_due(const Learner *l, long every) { return every && l->step % every == 0; }

// Steps until the steps or the minutes are used up. Now and then it evaluates, samples and saves.
static void train(Run *run) {
    Learner *l = &run->learner;
    const Options *o = &l->options;
    announce(run);
    if (o->init && !l->step && holds_out(o)) announce_start(evaluate(run));

    Score score = {0};
    while (progress(run) < 1) {
        prepare_stats(run);
        LogRow entry = train_step(l, progress(run));
        int signal_number = check_clock_and_signals(run);
        if (is_due(l, o->eval_every) || progress(run) == 1) {
            score = evaluate(run);
            entry.val_loss = score.loss;
            entry.val_bits_per_byte = score.bits_per_byte;
        }
        log_step(run, entry);
        show_progress(run);
        if (progress(run) == 1) break;

        if (signal_number) stop_early(run, signal_number);
        if (is_due(l, o->sample_every)) show_sample(run, &l->lm, stderr);
        if (is_due(l, o->save_every) || now() > run->next_save) save_checkpoint(run);
    }
    finish_run(run, score);
}

// lib/commands/ reads the command line, and comes back to these for training, `resume` and `bench`.
static const Trainer TRAINER = {choose_optimizer, train_step, train};

int main(int count, char **words) { return run_program(count, words, &TRAINER); }
