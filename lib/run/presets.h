// --preset and --like: named sets of options. An option on the command line wins over both.
#pragma once
#include "../models/language_model.h"

// clang-format off
// What each preset changes from the defaults. For auto, planner.h chooses the rest.
static const struct Preset {
    const char *name, *options;
} presets[] = {
    {"minute", ""},
    {"auto",   "optimizer=muon muon_rounds=3 norm=rms activation=relu2 bias=none head=untied"},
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

// Sets an option, unless it was given.
#define CHOOSE(o, field, value) ((o)->given.field == GIVEN ? 0 : ((o)->field = (value), (o)->given.field = PLANNED))

static bool is_auto(const Options *o) { return same(o->preset, "auto"); }

// Auto, unless the user has taken charge of the model.
static const char *usual_preset(const Options *o) {
    EACH_OPTION (option) {
        bool takes_charge = is_in_shape(option) ? !is_one_of(option->field, "context|vocab")
                                                : is_one_of(option->field, "steps|like|optimizer");
        if (takes_charge && *was_given(o, option)) return "minute";
    }
    return o->command == BENCH ? "minute" : "auto";
}

static void apply_architecture(Options *o) {
    const struct Architecture *like = architectures;
    while (!same(like->name, o->like)) like++;
    if (!strstr(describe_switches(), format("BLOCK=%s ", like->block)))
        fail_usage("--like %s needs the %s block. Build it with:\n  make BLOCK=%s", o->like, like->block, like->block);

    EACH_SETTING (s, like->options)
        if (MIXER == ATTENTION || !same(s.name, "kv_heads")) suggest_setting(o, s);
}

// The options with those of --like and of the preset. A preset's heads and context still yield to the width and the
// text.
static Options with_preset(Options o) {
    if (o.like) apply_architecture(&o); // first, so that it wins
    const struct Preset *preset = presets;
    while (!same(preset->name, o.preset)) preset++;
    bool has_other_optimizer = o.given.optimizer && !strstr(preset->options, text_of(&o, "optimizer"));

    Options typed = o;
    EACH_SETTING (s, preset->options) {
        if (same(s.name, "vocab") && o.tokenizer) continue;
        if (same(s.name, "lr") && has_other_optimizer) continue;
        suggest_setting(&o, s);
    }
    o.given.heads = typed.given.heads;
    o.given.context = typed.given.context;
    if (is_auto(&o) && !o.given.steps && o.command == TRAIN) CHOOSE(&o, minutes, 1);
    return o;
}

static void require_attention_for_its_options(const Options *o) {
    if (MIXER != ATTENTION && (o->window || (o->kv_heads && o->kv_heads != o->heads)))
        fail_usage("%s needs MIXER=attention", o->window ? "--window" : "--kv-heads");
}

static bool heads_fit(long width, long heads) { return width % (POS == ROTARY ? 2 * heads : heads) == 0; }

static void require_heads_fit(const Options *o) {
    if (heads_fit(o->width, o->heads)) return;
    Bytes cure = {0};
    append_format(&cure, "try --width %ld", round_up(o->width, POS == ROTARY ? 2 * o->heads : o->heads));
    for (long heads = 1, found = 0; heads <= 32; heads++)
        if (heads_fit(o->width, heads)) append_format(&cure, "%s%ld", found++ ? ", " : " or --heads ", heads);

    const char *even = POS == ROTARY ? " of an even size, which rotary positions need" : "";
    fail_usage("--width %ld does not divide into %ld heads%s; %s", o->width, o->heads, even, cure.data);
}

// Fills in the shape options that were left out, and refuses a shape that cannot be built.
static Shape shape_from_options(Options *o) {
    while (o->given.heads != GIVEN && o->heads > 1 && !heads_fit(o->width, o->heads)) o->heads--;
    require_heads_fit(o);
    require_attention_for_its_options(o);
    if (o->kv_heads && o->heads % o->kv_heads)
        fail_usage("--kv-heads %ld does not divide the %ld heads; 1 and %ld would", o->kv_heads, o->heads, o->heads);

    Shape s = complete_shape(o);
    s.sinusoid_amplitude = new_amplitude(s);
    CHOOSE(o, ffn, s.ffn);
    CHOOSE(o, kv_heads, s.kv_heads);
    return s;
}
