// Which family can express a model, and whether this build still computes what that family does.
#pragma once
#include "layout.h"

// NULL if the family cannot express this build's block and positions.
static const struct Build *build_of(const Family *family) {
    for (const struct Build *build = family->builds; build->switches; build++)
        if (has_switches(build->switches)) return build;
    return NULL;
}

// The shape that comes nearest to `s` among those that the family can express.
static Shape nearest_shape(const Family *family, Shape s) {
    Options o = default_options();
    EACH_SETTING (key, family->keys) set_option(&o, find_option(key.name), shape_text(s, key.name));
    suggest(&o, family->has);
    Shape theirs = complete_shape(&o);

    theirs.head = s.head; // every family has both kinds of each
    theirs.exact_gelu = s.exact_gelu;
    theirs.sinusoid_amplitude = s.sinusoid_amplitude; // sinusoids are written out as a table
    if (s.activation == RELU2 && !family->layout.gate) theirs.activation = RELU2;
    if (s.bias == NO_BIASES) theirs.bias = NO_BIASES; // they are written as zeros
    if (!s.ffn) theirs.ffn = 1;
    if (s.window >= s.context) theirs.window = s.window; // it hides nothing
    if (POS != ROTARY || family->rotary_share_key) theirs.rotated = s.rotated;
    if (POS != ROTARY) theirs.rotary_base = s.rotary_base;
    theirs.rotated = MAX(theirs.rotated, family->least_rotated);
    return theirs;
}

// The options of a shape that the family cannot express, as they would be typed; NULL if there are none.
static const char *obstacles(const Family *family, Shape s) {
    Shape theirs = nearest_shape(family, s);
    Bytes list = {0};
    for (const Option *option = all_options; is_in_shape(option); option++) {
        if (option_number(&s, option) == option_number(&theirs, option)) continue;
        const char *typed = format("%s %s", flag_of(option), shape_text(s, option->field));
        if (same(option->field, "rotated")) typed = format("--rotary-share %.3g", 1.0 * s.rotated / s.head_size);
        if (same(option->field, "window")) typed = format("%s (a sliding window)", typed);
        add_to_list(&list, typed);
    }
    return list.data;
}

// Every tensor is drawn large, so that a change to any step moves the loss.
static Model probe_model(Shape s) {
    Model m = new_model(new_arena(), s, false);
    for (Tensor *t = m.tensors; t->name; t++) {
        bool in_block = t->role == READS_RESIDUAL || t->role == WRITES_RESIDUAL;
        double mean = t->role == GAIN ? 1 : 0, deviation = in_block ? 1.5 / sqrt(s.width) : 0.3;
        long width = t->value.columns;
        for (long n = 0; n < t->value.rows * width; n++)
            *at(t->value, n / width, n % width) = mean + deviation * random_bell(subkey(key_for(1, t->name), n));
    }
    return m;
}

static Shape probe_shape(const Family *family) {
    return shape_of(format("layers=2 heads=2 width=16 ffn=48 context=16 %s", family->has ? family->has : ""));
}

// Refuses to `act` on `path` if an edit of model.h has changed what the family computes.
static void require_unedited_mathematics(const Family *family, const char *act, const char *path) {
    Model probe = probe_model(probe_shape(family));
    if (!(fabs(probe_loss(&probe) - build_of(family)->loss) <= 1e-5))
        fail("cannot %s %s: model.h was edited, and no longer computes a standard %s", act, path, family->name);
    free_model(&probe);
}

// The first family that can express a shape with this build's switches; NULL if none can.
static const Family *family_for(Shape s) {
    for (const Family *family = families; family->name; family++)
        if (build_of(family) && !obstacles(family, s)) return family;
    return NULL;
}

// What is in the way, where family_for() finds none.
static const char *why_no_family(Shape s) {
    for (const Switch *x = switches; x < switches + switch_count; x++)
        if (*x->value && !x->only_training && !is_one_of(x->name, "BLOCK|POS"))
            return format("no family has %s=%s", x->name, switch_value_name(x, *x->value));
    if (s.conv || s.ngrams > 1 || s.match) return "other programs have no --conv, --ngrams or --match";

    Bytes reasons = {0};
    for (const Family *family = families; family->name; family++)
        if (build_of(family))
            append_format(&reasons, "%s%s has no %s", reasons.size ? "; " : "", family->name, obstacles(family, s));
    if (reasons.size) return reasons.data;
    const char *hint = POS == LEARNED || POS == SINUSOIDAL ? "; this POS needs BLOCK=sequential" : "";
    return format("no family has %s%s", describe_switches(), hint);
}

// Why llama.cpp could not run the model; NULL if it can.
static const char *gguf_obstacle(const LanguageModel *lm, const Family *family) {
    Shape s = lm->model.shape;
    if (!family->gguf) return format("does not run a %s, the only family with --bias ffn", family->name);
    if (s.activation == RELU2) return format("has no %s with --activation relu2", family->name);
    if (same(family->gguf_head, "tied") && s.head == UNTIED)
        return format("has no %s with --head untied", family->name);
    if (same(family->gguf, "command-r") && s.layers > 63) return "runs a PaLM of at most 63 layers";
    if (family->gguf_heads_fill_width && s.heads * s.head_size != s.width)
        return format("has no %s with that head_dim", family->name);
    return main_end_token(lm) < 0 ? format("stops at %s, which its tokenizer lacks", END_OF_TEXT) : NULL;
}
