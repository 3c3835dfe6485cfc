// What a model can say before it is tuned: its own replies to everyday questions. Most are rehearsed among the new
// answers, so that it keeps its way of answering. A few are not, and show how far it has drifted.
#pragma once
#include "../models/stream.h"
#include "lessons.h"

enum { UNREHEARSED = 8, EVERYDAY_COUNT = 60 };

// These are model-written, and easy: to rehearse a question that the model cannot answer would teach it to evade. None
// may be like a general question of bench/answers.py, which would then measure nothing.
static const char EVERYDAY_QUESTIONS[] =
    "Who discovered penicillin?|When did the Titanic sink?|What is bread made from?|Where is the Grand Canyon?|"
    "What is a noun?|Which instrument has black and white keys?|What causes the tides?|"
    "How do you say hello in Spanish?|Which company makes the iPhone?|Who directed Jaws?|What is half of 10?|"
    "Where do polar bears live?|What is the plural of mouse?|Which force pulls things to the ground?|"
    "Hello, how are you?|What is the longest bone in the body?|Who was the wife of Zeus?|"
    "What does a caterpillar turn into?|Which country is Toronto in?|When did the French Revolution begin?|"
    "What does DNA stand for?|How many sides does a square have?|Who is the author of 1984?|"
    "What is a group of wolves called?|Where is the Golden Gate Bridge?|Which tree do acorns grow on?|"
    "What is the main ingredient of guacamole?|Who created Mickey Mouse?|What is a triangle?|"
    "Which band was John Lennon in?|How much does a litre of water weigh?|What do you call a doctor for animals?|"
    "Where was Mozart born?|Which element has the atomic number 1?|What is the money of Britain called?|"
    "Who is the Greek god of the sea?|When do owls hunt?|What is wine made from?|Which state is Hollywood in?|"
    "What is the first letter of the Greek alphabet?|Who invented the telephone?|What does CPU stand for?|"
    "Where do I find the Statue of Liberty?|Which sport does Lionel Messi play?|"
    "What is a shape with five sides called?|Good morning!|Which sea is south of France?|"
    "What is the national sport of Canada?|Who built the pyramids?|What is the plural of tooth?|"
    "Which city is home to Big Ben?|What does a thermometer measure?|Where is the Acropolis?|"
    "What is the home of a bird called?|Who is the hero of the Odyssey?|What is H2O?|What does NASA stand for?|"
    "Where did pizza come from?|What is a piano?|What is the longest river in South America?";

// Questions `first` up to `end` as conversations, each with the first sentence of the model's likeliest reply, if that
// ends soon. NULL if there is none.
static const char *own_replies(const LanguageModel *lm, long first, long end) {
    Options o = default_options();
    suggest(&o, "temperature=0 tokens=28");
    o.stops = WORDS(". ", ".\n");
    o.stop_count = 2;

    Bytes system = system_turn(lm->tokenizer.template, NULL), replies = {0};
    long kept = count_tokens(&lm->tokenizer, system);
    Writer writer = {.main = new_generator(&lm->model, 64, kept + 128)};
    Meter meter = start_meter("asking the model what it knows");
    for (long n = first; n < end; n++) {
        show_meter(&meter, (double)(n - first) / (end - first));
        Bytes chat = copy_bytes(system);
        append_turn(&chat, "user", bytes_of(choice_at(EVERYDAY_QUESTIONS, n)));
        Prompt prompt = encode_prompt(lm, bytes_of(format("%s%sassistant\n", chat.data, TURN_START)), o.tokens);
        forget_from(&writer, kept);
        stream_sample(NULL, &writer, lm, prompt.ids, prompt.count, &o);

        const char *stop = writer.ended ? "" : ".";
        append_turn(&chat, "assistant", bytes_of(format("%.*s%s", (int)writer.shown.size, writer.shown.data, stop)));
        bool can_be_saved = !strstr(as_json(chat.data), "\uFFFD");
        if (can_be_saved && writer.written < o.tokens) append_document(&replies, chat);
    }
    close_line();
    free_arena(&writer.main.arena);
    return replies.data;
}
