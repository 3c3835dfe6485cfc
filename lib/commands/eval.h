// train eval MODEL TEXT...
#pragma once
#include "import.h"

static void eval_command(const Options *o) {
    LanguageModel lm = open_model(o->arguments[0], false);
    Shape *shape = &lm.model.shape;
    long context = o->given.context ? o->context : shape->context;
    if (POS == LEARNED && context > shape->context)
        fail_usage("--context can be at most %ld: the model has learned no later positions", shape->context);
    if (MIXER != ATTENTION && o->window) fail_usage("--window needs MIXER=attention");
    if (o->given.window) shape->window = o->window;
    Bytes text = read_text(o->arguments + 1, o->argument_count - 1, o->field, o->raw);
    Tokens tokens = encode_and_free(&lm.tokenizer, &text);
    if (tokens.count < 2) fail("%s has %ld tokens, and a prediction takes 2", o->arguments[1], tokens.count);

    context = MIN(context, tokens.count - 1);
    long sequences = divide_up(1024, context);
    require_memory(bytes_needed(*shape, sequences, context, EVALUATING), "this evaluation", "try a smaller --context");
    Pass pass = new_pass(&lm.model, sequences, context, EVALUATING);
    Score score = score_text(&lm.model, pass, &lm.tokenizer, &tokens, tokens.count);
    if (!isfinite(score.loss)) fail("the loss of %s on this text is not finite", o->arguments[0]);
    double perplexity = exp(fmin(score.loss, 709)); // any more is infinite, which JSON cannot say
    printf(o->json ? "{\"loss\": %.17g, \"bits_per_byte\": %.17g, \"perplexity\": %.17g, \"tokens\": %ld}\n"
                   : "loss %.4f nats a token, %.4f bits per byte, perplexity %.2f, over %ld tokens\n",
           score.loss, score.bits_per_byte, perplexity, score.tokens);
}
