// A model's chat template is a Jinja program. We do not run it: we make sure that it writes ChatML, and look in it for
// a default system prompt.
#pragma once
#include "../formats/documents.h"

static const char CHATML_TEMPLATE[] =
    "{% for message in messages %}{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";

static void require_chatml(const char *template) {
    bool has_marks = strstr(template, TURN_START) && strstr(template, TURN_END);
    if (!has_marks || strstr(template, "bos_token") || strstr(template, "<think>") || strstr(template, "<|im_sep|>"))
        fail("the model's chat_template is not plain ChatML, the only one that is supported");
}

// The system prompt that the template gives to a conversation without one; NULL if there is none, or no template.
static const char *default_system(const char *template) {
    if (!template) return NULL;
    require_chatml(template);

    const char *opening = "<|im_start|>system";
    for (const char *at = strstr(template, opening); at; at = strstr(at + 1, opening)) {
        // A turn that is filled in from a message has a {{ in it, or the quote that ends the Jinja string.
        const char *end = strstr(at, TURN_END);
        if (!end) break;
        char quote = at > template ? at[-1] : 0;
        bool is_literal = true;
        Bytes text = {0};
        for (const char *c = at + strlen(opening); c < end; c++) {
            if (*c == quote || *c == '{') is_literal = false;
            bool escaped = *c == '\\';
            if (escaped) c++;
            append(&text, escaped && *c == 'n' ? "\n" : c, 1);
        }
        if (is_literal && text.size > 1) return text.data + 1; // after the line end that follows the role
    }

    static bool has_noticed; // this is asked for every conversation
    if (!has_noticed && strstr(template, "system") && strstr(template, "set ")) {
        notice("the chat_template sets variables, which are not read here. If one holds a default system turn, give "
               "that with chat's --system, and in each conversation that you train on");
        has_noticed = true;
    }
    return NULL;
}

// What comes before a chat's first question: the system turn that was `typed`, or else the template's, or nothing.
static Bytes system_turn(const char *template, const char *typed) {
    Bytes turn = empty_text();
    const char *own = default_system(template);
    if (typed || own) append_turn(&turn, "system", bytes_of(typed ? typed : own));
    return turn;
}
