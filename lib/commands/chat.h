// train chat MODEL: a line of standard input is a turn.
#pragma once
#include "../run/signals.h"
#include "sample.h"

// The system turn, the turns that are remembered, and the start of a reply. The oldest turns are dropped until it fits
// `room`.
static Tokens chat_prompt(const LanguageModel *lm, Bytes system, Bytes *turns, long room) {
    for (;;) {
        Bytes text = copy_bytes(system);
        append_format(&text, "%s%sassistant\n", turns->data, TURN_START);
        Tokens ids = encode_and_free(&lm->tokenizer, text);
        const char *second = strstr(turns->data + 1, "<|im_start|>user\n");
        if (ids.count <= room || !second) return ids;

        turns->size -= second - turns->data;
        memmove(turns->data, second, turns->size + 1);
        free(ids.ids);
    }
}

static void chat_command(const Options *o) {
    LanguageModel lm = open_model(o->arguments[0], false);
    Bytes system = system_turn(lm.tokenizer.template, o->system), turns = {0};
    if (id_of_added(&lm.tokenizer, TURN_START) < 0 || id_of_added(&lm.tokenizer, TURN_END) < 0)
        fail("%s has no ChatML marks, so it cannot chat; use sample, or tune it on conversations", o->arguments[0]);
    add_end_token(&lm, id_of_added(&lm.tokenizer, TURN_END));

    long context = lm.model.shape.context, known = 0;
    Writer writer = new_writer(&lm, 64, context, o);
    int *text = NULL;
    for (char *line; (line = ask());) {
        append_turn(&turns, "user", bytes_of(line));
        SCOPED Tokens ids = chat_prompt(&lm, system, &turns, context - MIN(o->tokens, context / 4));
        if (ids.count > context)
            notice("that turn is longer than the context, so the model reads only its last %ld tokens",
                   divide_up(context, 2));
        text = reallocate(text, ids.count + o->tokens, sizeof(int));
        long kept = 0; // what starts as before is still in the KV cache
        while (kept < MIN(known, ids.count) && text[kept] == token_at(&ids, kept)) kept++;
        for (long i = kept; i < ids.count; i++) text[i] = token_at(&ids, i);
        forget_from(&writer, kept);

        stop_signal = 0;
        writer.halt = &stop_signal;
        signal(SIGINT, on_signal);
        known = stream_sample(stdout, &writer, &lm, text, ids.count, o);
        signal(SIGINT, SIG_DFL);
        for (long i = 0; i < writer.shown.size; i++) // the turns are a C string, which a zero byte would end
            if (!writer.shown.data[i]) writer.shown.data[i] = ' ';
        append_turn(&turns, "assistant", writer.shown);
    }
}
