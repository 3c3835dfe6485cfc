// train sample MODEL
#pragma once
#include "../models/import.h"
#include "../models/stream.h"
#include "attention_picture.h"

static void sample_command(const Options *o) {
    LanguageModel lm = open_model(o->arguments[0], false), draft;
    Bytes prompt = {0}, spent = {0};
    append_format(&spent, "%s", append_format(&prompt, "%s", o->prompt ? o->prompt : ""));
    Tokens ids = encode_and_free(&lm.tokenizer, &spent);
    long count = MAX(ids.count, 1);
    int *text = allocate(count + o->tokens, sizeof(int));
    for (long i = 0; i < count; i++) text[i] = ids.count ? token_at(&ids, i) : lm.start_token;
    if (o->attention) draw_attention(o->attention, &lm, text, ids.count);

    Writer writer = {.main = new_generator(&lm.model, count, count + o->tokens)};
    if (o->draft) {
        draft = open_model(o->draft, false);
        if (tokenizer_checksum(&draft.tokenizer) != tokenizer_checksum(&lm.tokenizer))
            fail("--draft %s has another tokenizer; train it with --tokenizer %s", o->draft, quoted(o->arguments[0]));
        writer.draft = new_generator(&draft.model, count, count + o->tokens);
        writer.draft_probabilities = new_buffer(&writer.draft.arena, MOST_PROPOSALS, lm.tokenizer.size);
    }

    long read = count > writer.main.context ? divide_up(writer.main.context, 2) : count;
    if (read < count) notice("the prompt is longer than the context, so the model reads its last %ld tokens", read);
    print_pending(stdout, &prompt, 0, o->raw, true);
    stream_sample(stdout, &writer, &lm, text, count, o);
    if (!writer.written) return;

    double rate = (double)(writer.written - 1) / fmax(writer.writing_seconds, 1e-9); // the first came with the prompt
    const char *pace = rate ? format("%ld tokens, %.1f tokens/s", writer.written, rate) : "1 token";
    say(stderr, "prompt: %ld tokens, %.1f tokens/s; generation: %s%s", read, (double)read / writer.prompt_seconds, pace,
        writer.ended ? format(", ended by %s", writer.ended) : "");
    if (o->draft)
        fprintf(stderr, "draft: %ld of %ld proposals accepted, an acceptance rate of %.1f%%\n", writer.accepted,
                writer.proposed, 100.0 * (double)writer.accepted / (double)MAX(writer.proposed, 1));
}
