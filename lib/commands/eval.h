// train eval MODEL [TEXT...]
#pragma once
#include "resume.h"

// Every layer keeps its activations, so a pass holds few tokens: several short windows, or a part of a long one.
static Pass pass_for_scoring(const Model *m, long context) {
    long length = MIN(context, LONG_PASS), cached = length < context ? context : 0;
    long sequences = cached ? 1 : divide_up(LONG_PASS, context);
    require_memory(bytes_needed(m->shape, sequences, length, cached), "this evaluation", "try a smaller --context");

    Pass p = new_pass(m->arena, m, sequences, length, false);
    if (cached) add_cache(m->arena, m, &p, cached);
    return p;
}

static const char PER_TOKEN_HEADER[] = "position,id,token,loss\n";

static Tokens tokens_to_score(LanguageModel *lm, const Options *o, long *context) {
    Reading reading = reading_like(o->arguments[0], o, &lm->tokenizer);
    Bytes text = read_text(&reading, o->arguments + 1, o->argument_count - 1);
    if (reading.conversations) prepare_for_chat(lm);
    Tokens tokens = encode_documents(lm, text, reading.conversations);
    if (tokens.count < 2) fail("%s has %ld tokens, and a prediction takes 2", o->arguments[1], tokens.count);

    *context = MIN(*context, tokens.count - 1);
    if (reading.conversations) {
        long cuts = cut_conversations(&tokens, &lm->tokenizer, *context);
        notice_cuts(cuts, *context, context_for_conversations(&tokens, &lm->tokenizer));
    }
    return tokens;
}

// What the run scored for its result, in its own context unless another is typed. With --held-out, TEXT is the run's.
static Tokens tokens_of_run(const LanguageModel *lm, const Options *o, long *context) {
    const char *folder = o->arguments[0];
    if (!has_file(folder, STATE_FILE)) fail_usage("%s is no run, so give a text: %s eval MODEL TEXT", folder, program);
    CLOSING TensorFile file = open_saved(folder, STATE_FILE);
    Past past = read_run(&file, folder);
    if (o->given.context) past.options.context = o->context;
    *context = past.options.context;

    Run run = run_from(&past, NULL);
    run.learner.lm = *lm;
    Corpus corpus = read_same_text(&run, o);
    encode_corpus(&run, &corpus, 0);
    cut_corpus(&run);
    return scored_text(&run);
}

static void eval_command(const Options *o) {
    LanguageModel lm = open_model(o->arguments[0], false);
    Shape *shape = &lm.model.shape;
    long context = o->given.context ? o->context : shape->context;
    if (POS == LEARNED && context > shape->context)
        fail_usage("--context can be at most %ld: the model has learned no later positions", shape->context);
    require_attention_for_its_options(o);
    if (o->given.window) {
        shape->window = o->window;
        for (long l = 0; l < shape->layers; l++) lm.model.layers[l].mixer = choose_mixer(*shape, l);
    }

    if (o->per_token) {
        require_replaceable(o->per_token, PER_TOKEN_HEADER, "", "not an earlier such table");
        require_writable(folder_of(o->per_token));
    }

    bool is_own = o->held_out || o->argument_count == 1;
    if (o->val && !is_own) fail_usage("--val is for a run's own text; give --held-out too, or the text alone");
    Tokens tokens = is_own ? tokens_of_run(&lm, o, &context) : tokens_to_score(&lm, o, &context);
    Pass pass = pass_for_scoring(&lm.model, context);
    Output *table = o->per_token ? (Output[]){begin_output(at_path(o->per_token))} : NULL;
    if (table) write_output(table, bytes_of(PER_TOKEN_HEADER));
    Score score = score_text(&lm, pass, &tokens, context, tokens.count, table);
    if (table) finish_output(table);
    if (!isfinite(score.loss)) fail("the loss of %s on this text is not finite", o->arguments[0]);

    const char *line = "loss %.4f nats a token, %.4f bits per byte, perplexity %.2f, over %ld tokens";
    const char *json = "{\"loss\": %.17g, \"bits_per_byte\": %.17g, \"perplexity\": %.17g, \"tokens\": %ld}";
    double perplexity = exp(fmin(score.loss, 709)); // any more is infinite, which JSON cannot say
    say(stdout, o->json ? json : line, score.loss, score.bits_per_byte, perplexity, score.tokens);
}
