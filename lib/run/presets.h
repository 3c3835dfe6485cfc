// --preset and --like: named sets of options. An option on the command line wins over both.
#pragma once
#include "../../model.h"
#include "../models/compatibility.h"

// clang-format off
// What each preset changes from the defaults. For auto, lib/run/auto.h chooses the rest.
static const struct Preset {
    const char *name, *options;
} presets[] = {
    {"minute", ""},
    {"auto",   "optimizer=muon muon_rounds=3 norm=rms activation=relu2 bias=none head=untied split=spread"},
    {"coffee", "layers=4 width=192 heads=6 context=128 batch=16 steps=2600 vocab=2048 optimizer=muon cooldown=0.8"},
    {"night",  "layers=6 width=384 heads=6 context=256 batch=16 steps=5000 vocab=4096 optimizer=muon cooldown=0.8"},
    {"sprint", "layers=1 width=64 heads=2 context=16 batch=64 steps=200 vocab=1024 optimizer=muon lr=0.03 warmup=10 "
               "cooldown=0.8 weight_decay=0.02 eval_every=100"},
    {"record", "layers=3 context=128 batch=16 steps=1500 vocab=1024 optimizer=muon lr=0.015 warmup=30 cooldown=0.8 "
               "weight_decay=0.2 dropout=0.15"},
};

// The published models that --like can imitate.
static const struct Architecture {
    const char *name, *block, *options;
} architectures[] = {
    {"gptj",  "parallel",   "norm=layer activation=gelu bias=ffn head=untied rotary_share=0.25"},
    {"palm",  "parallel",   "norm=layer activation=swiglu bias=none head=tied kv_heads=1"},
    {"llama", "sequential", "norm=rms activation=swiglu bias=none head=untied"},
};
// clang-format on

static bool has_block_of(const struct Architecture *like) {
    return strstr(describe_switches(), format("BLOCK=%s ", like->block));
}

// The --like whose models, with this build's switches, run in both transformers and llama.cpp; NULL if there is none.
static const char *like_that_exports(void) {
    for (const struct Architecture *like = architectures; like < architectures + COUNT(architectures); like++) {
        LanguageModel lm = {.model.shape = shape_of(like->options)};
        const Family *family = family_for(lm.model.shape);
        if (has_block_of(like) && family && !gguf_obstacle(&lm, family)) return like->name;
    }
    return NULL;
}

static void apply_architecture(Options *o) {
    const struct Architecture *like = architectures;
    while (!same(like->name, o->like)) like++;
    if (!has_block_of(like))
        fail_usage("--like %s needs the %s block. Build it with:\n  make BLOCK=%s", o->like, like->block, like->block);

    EACH_SETTING (s, like->options)
        if (MIXER == ATTENTION || !same(s.name, "kv_heads")) suggest_setting(o, s);
}

static void apply_preset(Options *o) {
    if (o->like) apply_architecture(o); // first, so that it wins
    const struct Preset *preset = presets;
    while (!same(preset->name, o->preset)) preset++;
    bool has_other_optimizer = o->given.optimizer && !strstr(preset->options, text_of(o, "optimizer"));

    EACH_SETTING (s, preset->options) {
        if (same(s.name, "vocab") && o->tokenizer) continue;
        if (same(s.name, "lr") && has_other_optimizer) continue;
        suggest_setting(o, s);
    }
}
