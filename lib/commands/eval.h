// train eval MODEL TEXT...
#pragma once
#include "../models/generator.h"
#include "../models/import.h"
#include "../run/recipe.h"

// Every layer keeps its activations, so a pass holds few tokens: several short windows, or a part of a long one.
static Pass pass_for_scoring(const Model *m, long context) {
    long length = MIN(context, LONG_TRIP), cached = length < context ? context : 0;
    long sequences = cached ? 1 : divide_up(LONG_TRIP, context);
    require_memory(bytes_needed(m->shape, sequences, length, cached), "this evaluation", "try a smaller --context");

    Pass p = new_pass(m->arena, m, sequences, length, false);
    if (cached) add_cache(m->arena, m, &p, cached);
    return p;
}

static void eval_command(const Options *o) {
    LanguageModel lm = open_model(o->arguments[0], false);
    Shape *shape = &lm.model.shape;
    long context = o->given.context ? o->context : shape->context;
    if (POS == LEARNED && context > shape->context)
        fail_usage("--context can be at most %ld: the model has learned no later positions", shape->context);
    require_attention_for_its_options(o);
    if (o->given.window) shape->window = o->window;

    Bytes text = read_text(o->arguments + 1, o->argument_count - 1, o->field, o->raw);
    Tokens tokens = encode_documents(&lm, &text);
    if (tokens.count < 2) fail("%s has %ld tokens, and a prediction takes 2", o->arguments[1], tokens.count);

    context = MIN(context, tokens.count - 1);
    Score score = score_text(&lm, pass_for_scoring(&lm.model, context), &tokens, context, tokens.count);
    if (!isfinite(score.loss)) fail("the loss of %s on this text is not finite", o->arguments[0]);

    double perplexity = exp(fmin(score.loss, 709)); // any more is infinite, which JSON cannot say
    if (o->json)
        printf("{\"loss\": %.17g, \"bits_per_byte\": %.17g, \"perplexity\": %.17g, \"tokens\": %ld}\n", score.loss,
               score.bits_per_byte, perplexity, score.tokens);
    else
        say(stdout, "loss %.4f nats a token, %.4f bits per byte, perplexity %.2f, over %ld tokens", score.loss,
            score.bits_per_byte, perplexity, score.tokens);
}
