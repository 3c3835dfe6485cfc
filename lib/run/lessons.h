// What a model is tuned on when it is to learn a file of answers. Given the pairs alone, it would know each answer only
// as the first turn of a chat, only for those very words, and would forget how to answer anything else. So each pass
// shuffles the pairs, varies their questions, mixes in some of the model's own replies, and joins all into chats.
#pragma once
#include "../models/language_model.h"
#include "ranks.h"

enum { LESSON_PASSES = 32 };  // that are made beforehand; a longer run takes them again
enum { LESSON_TOKENS = 256 }; // in a joined chat, which is then about seven turns long

// One question and its answer, after the model's usual system turn. Any other document has no question.
typedef struct {
    const char *question;
    const char *rest; // all that follows the question
} Pair;

typedef struct {
    Pair *items;
    long count;
} Pairs;

// `documents` may be NULL.
static Pairs pairs_in(const char *documents, Bytes system) {
    Pairs pairs = {0};
    Bytes text = bytes_of(documents ? documents : "");
    const char *opening = format("%s%suser\n", system.data, TURN_START),
               *header = "<|im_end|>\n<|im_start|>assistant\n";
    EACH_DOCUMENT (d, &text) {
        char *chat = format("%.*s", (int)d.size, d.data);
        char *reply = starts_with(chat, opening) ? strstr(chat + strlen(opening), TURN_END) : NULL;
        Pair pair = {NULL, chat};
        if (reply && starts_with(reply, header) && !strstr(reply + strlen(header), TURN_START)) {
            pair = (Pair){chat + strlen(opening), lasting_copy(reply)};
            *reply = 0;
        }
        if (d.size) PUSH(pairs.items, pairs.count, pair);
    }
    return pairs;
}

static const char *as_turns(const char *question, const Pair *pair) {
    return question ? format("%suser\n%s%s", TURN_START, question, pair->rest) : pair->rest;
}

// ---- Varying a question ---------------------------------------------------------------------------------------------

// Whether the question has every one of the words, in any letter case.
static bool has_words(const char *question, const char *words) {
    SCOPED char *copy = lasting_copy(words);
    for (char *rest = copy; question && rest;)
        if (!strcasestr(question, strsep(&rest, " "))) return false;
    return question;
}

// It may lose some of its words, and others may move to the front, unless what is left would fit another question too.
// And it may be typed in haste, in lower case and with no question mark. Nothing is added, and no word is cut, so this
// suits any language.
static const char *varied_question(Pairs pairs, const Pair *pair, uint64_t key) {
    if (!pair->question) return NULL;
    const char *kept = "";
    bool is_clear = random_uniform(key) < 0.5;
    for (char *rest = format("%s", pair->question); rest;) {
        const char *word = strsep(&rest, " "), *space = *kept ? " " : "";
        key = scramble(key);
        if (key % 4 == 1) kept = format("%s%s%s", word, space, kept);
        else if (key % 4) kept = format("%s%s%s", kept, space, word);
    }

    for (const Pair *other = pairs.items; is_clear && other < pairs.items + pairs.count; other++)
        is_clear = other == pair || !has_words(other->question, kept);
    char *question = format("%s", is_clear && *kept ? kept : pair->question);

    if (random_uniform(scramble(key)) < 0.3)
        for (char *c = question; *c; c++) *c = *c == '?' && !c[1] ? 0 : tolower((unsigned char)*c);
    return question;
}

// The second half first, even if that cuts a word in two. Training never varies a question so.
static const char *reordered_question(const char *question) {
    int middle = character_start(question, strlen(question) / 2);
    return format("%s %.*s", question + middle, middle, question);
}

// Each pair as a chat of its own, with its question reordered; NULL if there is none.
static const char *reordered_pairs(Pairs pairs, Bytes system) {
    Bytes text = {0};
    for (const Pair *pair = pairs.items; pair < pairs.items + pairs.count; pair++)
        if (pair->question)
            append_format(&text, "%s%s%s", system.data, as_turns(reordered_question(pair->question), pair),
                          END_OF_TEXT);
    return text.data;
}

// ---- Joining pairs into chats ---------------------------------------------------------------------------------------

typedef struct {
    const Tokenizer *tokenizer;
    Bytes system;
    long most; // tokens in the turns of a chat
    uint64_t key;
    Bytes text;
    long room; // what the latest chat has left of `most`
} Lessons;

static long count_tokens(const Tokenizer *tokenizer, Bytes text) {
    is_muted = true; // the tokenizer will say what it has to say of the whole text
    SCOPED Tokens tokens = encode_and_free(tokenizer, copy_bytes(text));
    is_muted = !is_leader();
    return tokens.count;
}

// Adds pair number `n` of passes that never end, and returns its tokens. It is drawn from those that its pass has left,
// and joins the latest chat if it fits.
static long add_lesson(Lessons *l, Pairs pairs, long n) {
    TEMPORARY_STRINGS;
    Pair *pair = &pairs.items[n % pairs.count];
    Pair *drawn = pair + subkey(l->key, 0) % (pairs.count - n % pairs.count);
    SWAP(*pair, *drawn);
    l->key = subkey(l->key, 1);

    Bytes turn = bytes_of(as_turns(varied_question(pairs, pair, subkey(l->key, 2)), pair));
    long tokens = count_tokens(l->tokenizer, turn);
    if (!pair->question || tokens > l->room) {
        append_format(&l->text, "%s%s", l->text.size ? END_OF_TEXT : "", pair->question ? l->system.data : "");
        l->room = pair->question ? l->most : 0;
    }
    append_bytes(&l->text, turn);
    l->room -= tokens;
    return tokens;
}

// LESSON_PASSES over the `given` pairs. The model's `own` get a `share` of the tokens.
static Bytes make_lessons(Lessons *l, Pairs given, Pairs own, double share) {
    double owed = 0; // tokens of rehearsal
    for (long n = 0, rehearsed = 0; n < LESSON_PASSES * given.count; n++) {
        owed += add_lesson(l, given, n) * share / (1 - share);
        while (owed > 0 && own.count) owed -= add_lesson(l, own, rehearsed++);
    }
    return l->text;
}

// A sequence runs on into the chats that follow its first, so the next starts with the first that it did not finish.
static void drop_covered_windows(Tokens *text, long context) {
    long kept = 0, covered = 0;
    for (const Window *w = text->windows; w < text->windows + text->window_count; w++) {
        if (w->start + w->length <= covered) continue;
        covered = w->start + context;
        text->windows[kept++] = *w;
    }
    text->window_count = kept;
}
