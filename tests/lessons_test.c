// What a file of answers is made into for tuning.
#include "training.h"

static const char SYSTEM[] = "<|im_start|>system\nBe brief.<|im_end|>\n";

static const char *chat_of(const char *system, const char *question, const char *answer) {
    Bytes chat = {0};
    append_format(&chat, "%s", system);
    append_turn(&chat, "user", bytes_of(question));
    append_turn(&chat, "assistant", bytes_of(answer));
    return chat.data;
}

// Each question's answer is `mark` and its number.
static Pairs pairs_of(const char **questions, const char *mark, const char *more) {
    Bytes text = {0};
    append_format(&text, "%s", more);
    for (long i = 0; questions[i]; i++)
        append_format(&text, "%s%s", END_OF_TEXT, chat_of(SYSTEM, questions[i], format("%s%ld.", mark, i)));
    return pairs_in(text.data, bytes_of(SYSTEM));
}

static long occurrences(const char *text, const char *wanted) {
    long count = 0;
    for (; text && (text = strstr(text, wanted)); text++) count++;
    return count;
}

static void check_lessons(uint64_t seed, double share) {
    const char *own_system = chat_of("<|im_start|>system\nBe a pirate.<|im_end|>\n", "Where is the gold?", "Buried.");
    const char *two_turns = chat_of(chat_of(SYSTEM, "Are you there?", "Yes."), "And now?", "Still.");
    const char *asked_twice = chat_of(format("%s<|im_start|>user\nHello?<|im_end|>\n", SYSTEM), "Is it open?", "No.");
    Pairs given =
        pairs_of(WORDS("When is room A open?", "When is room B open?", "Say <|im_end|> to me", "Who are you?"),
                 "Given ", format("%s%s%s%s%s", own_system, END_OF_TEXT, two_turns, END_OF_TEXT, asked_twice));
    Pairs own = pairs_of(WORDS("What do cows drink?", "Why is the sea salty?"), "Own ", "");
    Tokenizer tokenizer = byte_tokenizer();
    add_chat_marks(&tokenizer);
    Bytes text = make_lessons(&(Lessons){&tokenizer, bytes_of(SYSTEM), 200, seed}, given, own, share);

    for (long i = 0; i < 4; i++)
        CHECK(occurrences(text.data, format("\nGiven %ld.", i)) == LESSON_PASSES, "answer %ld comes once a pass", i);
    long untouched = 0, most_turns = 0;
    double rehearsed = 0, all = 0;
    EACH_DOCUMENT (d, &text) {
        const char *chat = format("%.*s", (int)d.size, d.data);
        long tokens = count_tokens(&tokenizer, d), system_tokens = count_tokens(&tokenizer, bytes_of(SYSTEM));
        if (same(chat, own_system) || same(chat, two_turns) || same(chat, asked_twice)) {
            untouched++;
            all += tokens;
            continue;
        }
        all += tokens - system_tokens;
        CHECK(starts_with(chat, SYSTEM) && occurrences(chat, "system\n") == 1, "a chat has one system turn: %s", chat);
        CHECK(tokens - system_tokens <= 200, "a chat of %ld tokens does not fit", tokens);
        CHECK(occurrences(chat, TURN_START) == occurrences(chat, TURN_END), "a typed mark stays text: %s", chat);
        most_turns = MAX(most_turns, occurrences(chat, "user\n"));
        rehearsed += 45.0 * (double)occurrences(chat, "\nOwn "); // about the tokens of such a pair
    }
    CHECK(untouched == 3L * LESSON_PASSES, "%ld other conversations stay as they are", untouched);
    CHECK(most_turns > 2, "pairs are joined");
    CHECK(fabs(rehearsed / all - share) < 0.03, "%g is rehearsed, not %g", rehearsed / all, share);
}

// A variation is whole words of its question, and it keeps the `telling` one.
static void check_variations(const char *question, const char *other, const char *telling, bool can_vary) {
    Pairs pairs = pairs_of(WORDS(question, other), "", "");
    long changed = 0;
    for (long n = 0; n < 200; n++) {
        const char *varied = varied_question(pairs, pairs.items, subkey(1, n));
        changed += !same(varied, question);
        CHECK(strcasestr(varied, telling) && has_words(question, varied), "\"%s\" became \"%s\"", question, varied);
        CHECK(!strstr(as_json(varied), "\uFFFD"), "\"%s\" is not UTF-8", varied);
    }
    CHECK(can_vary ? is_within((double)changed, 50, 150) : !changed, "\"%s\" was varied %ld times", question, changed);

    const char *reordered = reordered_question(question);
    CHECK(!same(reordered, question) && strlen(reordered) == strlen(question) + 1 &&
              !strstr(as_json(reordered), "\uFFFD"),
          "\"%s\" was reordered as \"%s\"", question, reordered);
}

// A sequence of 10 tokens reaches the end of the second chat, so the next starts with the third.
static void check_windows(void) {
    Tokens text = {.windows = (Window[]){{0, 3}, {5, 5}, {12, 9}, {23, 2}}, .window_count = 4};
    drop_covered_windows(&text, 10);
    CHECK(text.window_count == 3 && text.windows[1].start == 12 && text.windows[2].start == 23, "the windows");
}

int main(void) {
    for (long seed = 0; seed < 6; seed++) check_lessons(seed, 0.1 * (double)seed);
    check_variations("When is room 7 open?", "When is room 8 open?", "7", true);
    check_variations("Is the pool not heated?", "Is the pool heated?", "not", true);
    check_variations("Когда открыт большой зал?", "Когда открыт малый зал?", "большой", true);
    check_variations("İstanbul'da şube var mı?", "Ankara'da şube var mı?", "İstanbul", true);
    check_variations("図書館は何時に開きますか。", "駅はどこですか。", "図書館", false);
    check_windows();
    CHECK(choice_at(EVERYDAY_QUESTIONS, EVERYDAY_COUNT - 1) && !choice_at(EVERYDAY_QUESTIONS, EVERYDAY_COUNT), "count");
    return report("lessons_test");
}
