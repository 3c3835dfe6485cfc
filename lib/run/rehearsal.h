// What a model can say before it is tuned: its own replies to everyday questions. Most are rehearsed among the new
// answers, so that it keeps its way of answering. A few are not, and show how far it has drifted.
#pragma once
#include "../models/stream.h"
#include "lessons.h"

enum { UNREHEARSED = 8, EVERYDAY_COUNT = 72 };

// These are model-written. None may be like a general question of bench/answers.py, which would then measure nothing.
static const char EVERYDAY_QUESTIONS[] =
    "What do cows drink?|Who invented the telephone?|Where do penguins live?|How many days are in a week?|"
    "When did the Titanic sink?|Why is the sea salty?|Which metal is liquid at room temperature?|What is a verb?|"
    "Who discovered penicillin?|What gas do plants take in?|Where is the Great Barrier Reef?|What shape has three "
    "sides?|"
    "How many legs does a spider have?|Which animal is known for its long neck?|What is bread made from?|"
    "Who composed the Four Seasons?|When is Christmas Day?|What is Sydney famous for?|Hello, how are you?|"
    "Which instrument has black and white keys?|What does a thermometer measure?|Where did pizza come from?|"
    "Who was Cleopatra?|What is the plural of mouse?|How do fish breathe?|Which season is the coldest?|"
    "What is a baby dog called?|When did the Berlin Wall fall?|What is another word for happy?|Who founded Microsoft?|"
    "Which country has a maple leaf on its flag?|How much does a litre of water weigh?|What does DNA stand for?|"
    "Where do I find the Statue of Liberty?|Which sport is played at Wimbledon?|What is the smallest prime number?|"
    "Who is the Greek god of the sea?|How do you say thank you in French?|What do pandas eat?|Is a tomato a fruit?|"
    "Which star is closest to the Earth?|What is the hardest natural material?|Who built the pyramids?|"
    "Where is Amsterdam?|What is seven plus five?|When do owls hunt?|Which tree do acorns grow on?|Can you help me?|"
    "What is the past tense of go?|Who created Mickey Mouse?|How long is a marathon?|What causes the tides?|"
    "Which desert covers much of North Africa?|What do you get if you mix blue and yellow?|Name a kind of cheese.|"
    "Who lives in the White House?|Where do kangaroos come from?|What is a synonym for quick?|When was the internet "
    "invented?|"
    "Which part of a plant takes up water?|What is Python used for?|How many sides has a hexagon?|Who was Beethoven?|"
    "What is the main ingredient of chocolate?|Which bird cannot fly?|Where are the Alps?|Tell me what a volcano is.|"
    "What day follows Monday?|Who proposed evolution by natural selection?|What is the boiling point of water?|"
    "Which sea lies between Europe and Africa?|Thank you!";

// Questions `first` up to `end` as conversations, each with the first sentence of the model's likeliest reply, if that
// ends soon. NULL if there is none.
static const char *own_replies(const LanguageModel *lm, long first, long end) {
    Options o = default_options();
    suggest(&o, "temperature=0 tokens=28");
    o.stops = WORDS(". ", ".\n");
    o.stop_count = 2;

    Bytes system = system_turn(&lm->tokenizer), replies = {0};
    long kept = count_tokens(&lm->tokenizer, system);
    Writer writer = {.main = new_generator(&lm->model, 64, kept + 128)};
    Meter meter = start_meter("asking the model what it knows");
    for (long n = first; n < end; n++) {
        show_meter(&meter, (double)(n - first) / (end - first));
        Bytes chat = {0};
        append(&chat, system.data, system.size);
        append_turn(&chat, "user", bytes_of(choice_at(EVERYDAY_QUESTIONS, n)));
        Prompt prompt = encode_prompt(lm, bytes_of(format("%s%sassistant\n", chat.data, TURN_START)), o.tokens);
        forget_from(&writer, kept);
        stream_sample(NULL, &writer, lm, prompt.ids, prompt.count, &o);

        const char *stop = writer.ended ? "" : ".";
        append_turn(&chat, "assistant", bytes_of(format("%.*s%s", (int)writer.shown.size, writer.shown.data, stop)));
        bool can_be_saved = !strstr(as_json(chat.data), "\uFFFD");
        if (can_be_saved && writer.written < o.tokens) append_document(&replies, chat.data, chat.size);
    }
    close_line();
    free_arena(&writer.main.arena);
    return replies.data;
}
