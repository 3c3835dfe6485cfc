// sample --attention FILE: a square for each head, in which row i shows where token i of the prompt looks.
#pragma once
#include "../formats/svg.h"
#include "../generate.h"

static char *token_label(const Tokenizer *tokenizer, int id) {
    Bytes label = {0}, piece = tokenizer->pieces[id];
    for (long i = 0; i < piece.size && (i < 9 || (piece.data[i] & 0xc0) == 0x80); i++)
        if (piece.data[i] == ' ' || piece.data[i] == '\n') append_utf8(&label, piece.data[i] == ' ' ? 0xb7 : 0xb6);
        else append(&label, piece.data + i, 1);
    return svg_text(&(Bytes){0}, label.data, label.size);
}

static void draw_attention(const char *path, const LanguageModel *lm, const int *text, long count) {
    enum { MOST_TOKENS = 64, CELL = 11, MARGIN = 64, TITLE = 28 };
    Shape shape = lm->model.shape;
    long most = MIN(shape.context, MOST_TOKENS), panel = MARGIN + count * CELL;
    if (MIXER != ATTENTION) fail_usage("--attention needs a model with MIXER=attention");
    if (count < 1 || count > most)
        fail_usage("--attention needs a --prompt of 1 to %ld tokens, and this one has %ld", most, count);
    Generator g = new_generator(&lm->model, count);
    next_logits(&g, text, count, 1); // leaves every layer's queries and keys in the cache
    Bytes svg = begin_svg(shape.heads * panel + 24, shape.layers * (panel + TITLE));
    for (long layer = 0; layer < shape.layers; layer++)
        for (long head = 0; head < shape.heads; head++) {
            Matrix weights = attention_scores(&g.pass, head_of(&g.pass, &g.pass.layers[layer], 0, head),
                                              (Patch){0, count, 0, count});
            append_format(&svg, "<g transform=\"translate(%ld %ld)\">\n", head * panel + MARGIN,
                          layer * (panel + TITLE) + TITLE);
            svg_label(&svg, 0, -8, "start", format("layer %ld, head %ld", layer, head));
            append_format(&svg,
                          "<g fill=\"#2a7fd4\" font-size=\"9\" text-anchor=\"end\"><path d=\"M0 0v%ldh%ld\" "
                          "fill=\"none\" stroke=\"#888\"/>\n",
                          count * CELL, count * CELL);
            for (long i = 0; i < count; i++) {
                char *label = token_label(&lm->tokenizer, text[i]);
                bool upright = lm->tokenizer.pieces[text[i]].size == 1; // longer labels run down from their column
                append_format(&svg, "<text x=\"-4\" y=\"%ld\">%s</text>", i * CELL + 9, label);
                append_format(&svg, "<text transform=\"translate(%ld %ld)%s\">%s</text>\n", i * CELL + 9,
                              count * CELL + (upright ? 12 : 4), upright ? "" : "rotate(-90)", label);
                softmax(row(weights, i), count);
                for (long j = 0; j <= i; j++)
                    if (row(weights, i)[j] >= 0.005f)
                        append_format(&svg, "<rect x=\"%ld\" y=\"%ld\" width=\"%d\" height=\"%d\" opacity=\"%.2f\"/>",
                                      j * CELL, i * CELL, CELL, CELL, row(weights, i)[j]);
            }
            append_format(&svg, "</g></g>\n");
        }
    finish_svg(&svg, path);
}
