// A model with all that it takes to read and write text, and what any model costs.
#pragma once
#include "../../model.h"
#include "../text/reader.h"
#include "../text/split.h"
#include "../tokenizer/windows.h"
#include "all_options.h"

enum { MOST_END_TOKENS = 8 };

typedef struct {
    Model model;
    Tokenizer tokenizer;
    int start_token;                 // what an empty prompt stands for
    int end_tokens[MOST_END_TOKENS]; // what ends a sample, besides <|endoftext|>
    long end_count;
} LanguageModel;

static bool lists_end_token(const LanguageModel *lm, int id) {
    for (long i = 0; i < lm->end_count; i++)
        if (id == lm->end_tokens[i]) return true;
    return false;
}

static bool is_end_token(const LanguageModel *lm, int id) {
    return id == lm->tokenizer.end_of_text || lists_end_token(lm, id);
}

// -1 if it has none.
static int main_end_token(const LanguageModel *m) { return m->end_count ? *m->end_tokens : m->tokenizer.end_of_text; }

static Reading reading_for(const Options *o, const Tokenizer *tokenizer) {
    return (Reading){o->field, o->raw, o->lines, .template = tokenizer->template, .turns = o->turns};
}

// A model that has no <|endoftext|> gets its own end token between documents. If the tokenizer has a prefix, that goes
// before each one but a conversation. A text with conversations gets its loss mask. It frees the text.
static Tokens encode_documents(const LanguageModel *lm, Bytes text, bool conversations) {
    const Tokenizer *tokenizer = &lm->tokenizer;
    const char *prefix = tokenizer->roles[PREFIX_TOKEN];
    bool has_own_end = tokenizer->end_of_text < 0 && lm->end_count;
    if (prefix || has_own_end) {
        Bytes spelled = {0}, end = has_own_end ? tokenizer->pieces[lm->end_tokens[0]] : bytes_of(END_OF_TEXT);
        EACH_DOCUMENT (d, &text) {
            if (d.data > text.data) append_bytes(&spelled, end);
            if (prefix && d.size && !is_chat(d)) append_bytes(&spelled, bytes_of(prefix));
            append_bytes(&spelled, d);
        }
        replace_text(&text, spelled);
    }

    Tokens tokens = encode_and_free(tokenizer, text);
    if (conversations) mark_replies(&tokens, tokenizer);
    return tokens;
}

static Arena *new_arena(void) { return allocate(1, sizeof(Arena)); }

static void free_model(Model *m) {
    free(m->tensors);
    free_arena(m->arena);
}

// Gives a model more ids. Each new row is the mean of the old ones, which hardly moves the others' probabilities.
static void grow_vocabulary(Model *m, long vocab) {
    if (vocab <= m->shape.vocab) return;
    Model old = *m;
    old.shape.vocab = vocab;
    *m = new_model(new_arena(), old.shape, old.training);
    for (long i = 0; i < m->tensor_count; i++) {
        Matrix from = old.tensors[i].value, to = m->tensors[i].value;
        copy(part(to, 0, from.rows, 0, from.columns), from);
        for (long r = from.rows; r < to.rows; r++)
            for (long j = 0; j < from.rows; j++) add_scaled(row(to, r), 1 / (real)from.rows, row(from, j), to.columns);
    }
    free_model(&old);
}

// Makes ChatML's marks tokens, and the end of a turn the end of a sample.
static void prepare_for_chat(LanguageModel *lm) {
    add_chat_marks(&lm->tokenizer);
    if (lm->model.tensors) grow_vocabulary(&lm->model, lm->tokenizer.size);
    if (!lm->tokenizer.template) lm->tokenizer.template = CHATML_TEMPLATE;
    lm->end_tokens[0] = id_of_added(&lm->tokenizer, TURN_END);
    lm->end_count = 1;
}

// The FLOPs of training on one token. They are counted as a forward pass over one sequence of `p` runs, so a fork's own
// matmuls count too. A multiply-add is two FLOPs, and backward has two for each one of forward.
static double flops_per_token(const Model *m, Pass p) {
    p.sequences = 1;
    for (long t = 0; t < p.length; t++) p.tokens[t] = p.targets[t] = scramble(t) % m->shape.vocab;

    products_counted = 0;
    counting_products = true;
    forward(m, &p);
    cross_entropy(m, &p, 0);
    counting_products = false;
    return 6.0 * products_counted / p.length;
}

// The threads' scratch memory, roughly.
static double scratch_bytes(long context) { return thread_count() * (1e6 + 1024 * context); }

// The memory for a model, with a pass that is not for training. `cached` is the length of its KV cache, or 0.
static double bytes_needed(Shape shape, long sequences, long length, long cached) {
    FREEING Arena arena = {.counting = true};
    Model m = new_model(&arena, shape, false);
    Pass p = new_pass(&arena, &m, sequences, length, false);
    if (cached) add_cache(&arena, &m, &p, cached);

    free(m.tensors);
    return arena.bytes + scratch_bytes(MAX(length, cached));
}

// A model of zeros, for the weights of `path`.
static Model model_to_fill(Shape shape, bool training, const char *path) {
    require_memory((training ? 2 : 1) * bytes_needed(shape, 1, 1, 0), path, "use a larger machine");
    return new_model(new_arena(), shape, training);
}

// The loss on a few fixed tokens. A build that gets another from the same weights computes another function.
static double probe_loss(const Model *m) {
    FREEING Arena arena = {0};
    Pass p = new_pass(&arena, m, 1, MIN(16, m->shape.context), false);
    for (long t = 0; t < p.length; t++) {
        p.tokens[t] = scramble(t + 1) % m->shape.vocab;
        p.targets[t] = scramble(t + 2) % m->shape.vocab;
    }

    forward(m, &p);
    return cross_entropy(m, &p, 0) / p.length;
}
