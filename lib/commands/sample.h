// train sample MODEL
#pragma once
#include "../models/import.h"
#include "../models/stream.h"
#include "../run/state.h"
#include "attention_picture.h"
#include "copying.h"

// With --draft if it is given. Texts have up to `most_tokens`, of which about `prompt` come at once.
static Writer new_writer(const LanguageModel *lm, long prompt, long most_tokens, const Options *o) {
    Writer writer = {.main = new_generator(&lm->model, prompt, most_tokens)};
    if (!o->draft) return writer;

    LanguageModel *draft = allocate(1, sizeof *draft);
    *draft = open_model(o->draft, false);
    if (tokenizer_checksum(&draft->tokenizer) != tokenizer_checksum(&lm->tokenizer))
        fail("--draft %s has another tokenizer; train it with --tokenizer %s", o->draft, quoted(o->arguments[0]));
    writer.draft = new_generator(&draft->model, prompt, most_tokens);
    writer.draft_probabilities = new_buffer(&writer.draft.arena, MOST_PROPOSALS, lm->tokenizer.size);
    return writer;
}

// The next line of standard input that is not empty, without its end; NULL at Ctrl-D. A terminal is shown "> ".
static char *ask(void) {
    static char *line;
    static size_t room;
    do {
        if (isatty(STDIN_FILENO)) fputs("> ", stderr);
        if (getline(&line, &room, stdin) < 0) return NULL;
        line[strcspn(line, "\r\n")] = 0;
    } while (!line[strspn(line, " \t")]);
    return line;
}

// --next: the model's own probabilities, before any option bends them.
static void print_next(Writer *w, const LanguageModel *lm, Prompt prompt, Options o) {
    real *probabilities = next_logits(&w->main, prompt.ids, prompt.count, 1).data;
    softmax(probabilities, lm->tokenizer.size);
    for (long place = 0; place < MIN(10, lm->tokenizer.size); place++) {
        int id = likeliest(probabilities, lm->tokenizer.size);
        const char *token = bytes_as_json(lm->tokenizer.pieces[id]);
        if (o.json)
            printf("%s{\"id\": %d, \"token\": %s, \"probability\": %.9g}", place ? ",\n " : "[", id, token,
                   probabilities[id]);
        else printf("%.4f  %s\n", probabilities[id], token);
        probabilities[id] = -1;
    }
    if (o.json) puts("]");
}

static void report_speed(const Writer *w, long read) {
    double rate = (w->written - 1) / fmax(w->writing_seconds, 1e-9); // the first came with the prompt
    const char *pace = rate ? format("%ld tokens, %.1f tokens/s", w->written, rate) : "1 token";
    say(stderr, "prompt: %ld tokens, %.1f tokens/s; generation: %s%s", read, read / w->prompt_seconds, pace,
        w->ended ? format(", ended by %s", w->ended) : "");
    if (w->draft.model)
        say(stderr, "draft: %ld of %ld proposals accepted, an acceptance rate of %.1f%%", w->accepted, w->proposed,
            100.0 * w->accepted / MAX(w->proposed, 1));
}

// --count samples that go on from one prompt.
static void continue_prompt(Writer *w, const LanguageModel *lm, Prompt prompt, Options o, Copying *copying) {
    long read = prompt.count > w->main.context ? divide_up(w->main.context, 2) : prompt.count, seed = o.seed;
    if (read < prompt.count)
        notice("the prompt is longer than the context, so the model reads its last %ld tokens", read);
    int last = prompt.ids[prompt.count - 1];
    w->heals = prompt.typed.size && o.tokens && !o.raw;
    for (long n = 0; n < o.count && !ferror(stdout); n++) {
        forget_from(w, n ? prompt.count - 1 : 0);
        prompt.ids[prompt.count - 1] = last;
        o.seed = n ? (long)(subkey(seed, n) >> 1) : seed;
        if (n && !o.json) puts(o.raw ? "\n---" : "---");
        if (!o.json) print_text(stdout, prompt.typed.data, prompt.typed.size, o.raw);
        stream_sample(o.json ? NULL : stdout, w, lm, prompt.ids, prompt.count, &o);
        if (o.json) printf("%s%s", n ? ",\n " : "[", bytes_as_json(w->shown));
        if (o.against) note_sample(copying, prompt.typed, w->shown);
    }
    if (o.json) puts("]");
    fflush(stdout);
    if (w->written && !o.interactive) report_speed(w, read);
}

static void answer(Writer *w, const LanguageModel *lm, Prompt prompt, const Options *o, Copying *copying) {
    if (o->next) print_next(w, lm, prompt, *o);
    else continue_prompt(w, lm, prompt, *o, copying);
}

static void sample_command(const Options *o) {
    if (o->given.prompt + o->given.prompt_file + o->interactive > 1)
        fail_usage("give only one of --prompt, --prompt-file and --interactive");
    Bytes typed = bytes_of(o->prompt ? o->prompt : "");
    if (o->prompt_file) typed = read_text(&(Reading){.raw = o->raw, .plain = true}, &o->prompt_file, 1);
    if (o->against && o->next) fail_usage("--next writes nothing, so give no --against");
    Copying copying = {0};
    LanguageModel lm = open_model(o->arguments[0], false);
    if (o->against)
        copying.text = read_text((Reading[]){reading_like(o->arguments[0], o, &lm.tokenizer)}, &o->against, 1);
    else if (o->field || o->turns || o->lines) fail_usage("--field, --turns and --lines are for the text of --against");
    Prompt prompt = encode_prompt(&lm, typed, o->tokens);
    if (o->attention) draw_attention(o->attention, &lm, prompt.ids, typed.size ? prompt.count : 0);

    long most_tokens = o->interactive ? lm.model.shape.context : prompt.count + o->tokens;
    Writer writer = new_writer(&lm, prompt.count, most_tokens, o);
    if (!o->interactive) answer(&writer, &lm, prompt, o, &copying);
    else
        for (char *line; (line = ask());) {
            answer(&writer, &lm, encode_prompt(&lm, bytes_of(line), o->tokens), o, &copying);
            forget_from(&writer, 0);
        }
    if (o->against) report_copying(&copying, o->against);
}
