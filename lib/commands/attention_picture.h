// sample --attention FILE: a square for each head, in which row i shows where token i of the prompt looks.
#pragma once
#include "../formats/svg.h"
#include "../models/generator.h"

enum { MOST_TOKENS = 64, CELL = 11, MARGIN = 64, TITLE = 28 };

// The first nine bytes of a token, up to a whole character, with a dot for a space and a pilcrow for a line's end.
static const char *token_label(Bytes piece) {
    Bytes shown = {0};
    for (long j = 0; j < piece.size; j++) {
        if (j >= 9 && !is_continuation_byte(piece.data[j])) break;
        if (piece.data[j] == ' ') append_format(&shown, "\u00b7");
        else if (piece.data[j] == '\n') append_format(&shown, "\u00b6");
        else append(&shown, piece.data + j, 1);
    }
    return svg_text(&(Bytes){0}, shown.data, shown.size);
}

// Token i's label, beside its row and under its column, and the probability that it puts on each earlier token.
static void draw_row(Bytes *svg, const real *probabilities, long first, long i, long count, Bytes piece) {
    const char *label = token_label(piece), *turn = piece.size == 1 ? "" : "rotate(-90)";
    long y = i * CELL, below = count * CELL + (*turn ? 4 : 12);
    append_format(svg, "<text x=\"-4\" y=\"%ld\">%s</text><text transform=\"translate(%ld %ld)%s\">%s</text>\n", y + 9,
                  label, y + 9, below, turn, label);

    for (long j = first; j <= i; j++)
        if (probabilities[j] >= 0.005f)
            append_format(svg, "<rect x=\"%ld\" y=\"%ld\" width=\"%d\" height=\"%d\" opacity=\"%.2f\"/>", j * CELL, y,
                          CELL, CELL, probabilities[j]);
}

static void draw_attention(const char *path, const LanguageModel *lm, int *text, long count) {
    const Model *m = &lm->model;
    Shape shape = m->shape;
    long most = MIN(shape.context, MOST_TOKENS), side = count * CELL, panel = MARGIN + side;
    bool has_attention = false;
    for (long layer = 0; layer < shape.layers; layer++) has_attention |= m->layers[layer].mixer.forward == attention;
    if (!has_attention) fail_usage("--attention needs a model with MIXER=attention");
    if (count < 1 || count > most) fail_usage("--attention needs a --prompt of 1 to %ld tokens, not %ld", most, count);
    require_own_picture(path);

    Generator g = new_generator(m, count, count);
    next_logits(&g, text, count, 1); // leaves every layer's queries and keys in the pass
    g.pass.length = count;
    Bytes svg = begin_svg(shape.heads * panel + 24, shape.layers * (panel + TITLE));
    for (long layer = 0; layer < shape.layers; layer++)
        for (long head = 0; head < shape.heads; head++) {
            Mixing mixing = mixing_of(m, &g.pass, layer);
            if (m->layers[layer].mixer.forward != attention || head >= mixing.shape.heads) continue;
            Head h = head_of(&mixing, 0, head);
            long left = head * panel + MARGIN, top = layer * (panel + TITLE) + TITLE;
            append_format(&svg, "<g transform=\"translate(%ld %ld)\">\n", left, top);
            svg_label(&svg, 0, -8, "start", format("layer %ld, head %ld", layer, head));
            append_format(&svg,
                          "<g fill=\"#2a7fd4\" font-size=\"9\" text-anchor=\"end\">"
                          "<path d=\"M0 0v%ldh%ld\" fill=\"none\" stroke=\"#888\"/>\n",
                          side, side);
            for (long i = 0; i < count; i++)
                draw_row(&svg, attention_probabilities(h, i, (Matrix){0}), first_key(h, i), i, count,
                         lm->tokenizer.pieces[text[i]]);
            append_format(&svg, "</g></g>\n");
        }
    finish_svg(&svg, at_path(path));
}
