// Our tensors under a family's names and in its order. They are views, so one list serves for reading and for writing.
#pragma once
#include "../formats/safetensors.h"
#include "families.h"
#include "language_model.h"

typedef struct {
    const Model *model;
    const Layout *layout, *names; // the family's, and the file's
    long bias;                    // where the family has biases
    const char *owner;            // what comes before the names that are being listed
    NamedTensors tensors;
} TensorList;

static void list_tensor(TensorList *list, const char *name, const char *ending, NamedTensor t) {
    t.name = format("%s%s.%s", list->owner, name, ending);
    add_named(&list->tensors, t);
}

// A bias that our model lacks is zeros.
static void list_bias(TensorList *list, const char *name, Matrix bias, long size, const long *order) {
    if (!bias.data) bias = new_matrix(list->model->arena, 1, size);
    list_tensor(list, name, "bias", (NamedTensor){NULL, transposed(bias), true, order});
}

static void list_norm(TensorList *list, const char *name, Norm w) {
    list_tensor(list, name, "weight", (NamedTensor){NULL, transposed(w.gain.value), true});
    if (list->bias != NO_BIASES) list_bias(list, name, w.bias.value, w.gain.value.columns, NULL);
}

// `count` outputs of one of our linears, from `first` on, as one of theirs.
static void list_linear(TensorList *list, const char *name, Linear w, long first, long count, const long *order) {
    Matrix weight = rows(w.weight.value, first, count);
    list_tensor(list, name, "weight",
                (NamedTensor){NULL, list->names->transposed ? transposed(weight) : weight, 0, order});
    bool in_ffn = name == list->names->up || name == list->names->down;
    if (list->bias == ALL_BIASES || (list->bias == FFN_BIASES && in_ffn))
        list_bias(list, name, columns(w.bias.value, first, count), count, order);
}

// Which of our rows each of theirs is, where theirs go head by head: Q, K and V of head 0, then of head 1, and so on.
static const long *qkv_by_head(const Model *m) {
    long size = m->shape.head_size, width = m->shape.width, *order = new_array(m->arena, 3 * width, sizeof *order);
    for (long i = 0; i < 3 * width; i++) {
        long head = i / (3 * size), q_k_or_v = i / size % 3;
        order[i] = q_k_or_v * width + head * size + i % size;
    }
    return order;
}

// The same where their RoPE turns the numbers 2p and 2p + 1 of a head together. Ours turns p with p + half.
static const long *adjacent_pairs(const Model *m) {
    Shape s = m->shape;
    long count = s.heads * s.head_size, *order = new_array(m->arena, count, sizeof *order);
    for (long i = 0; i < count; i++) {
        long place = i % s.head_size, pair = place / 2;
        order[i] = place >= s.rotated ? i : i - place + pair + place % 2 * (s.rotated / 2);
    }
    return order;
}

static void list_layer(TensorList *list, const Layer *w) {
    const Layout *names = list->names;
    Shape s = list->model->shape;
    long queries = s.heads * s.head_size, keys = s.kv_heads * s.head_size;
    list_norm(list, names->norm, w->norm);
    if (list->layout->qkv)
        list_linear(list, names->qkv, w->qkv, 0, 3 * s.width, names->qkv_by_head ? qkv_by_head(list->model) : NULL);
    else {
        const long *order = names->adjacent_pairs ? adjacent_pairs(list->model) : NULL;
        list_linear(list, names->query, w->qkv, 0, queries, order);
        list_linear(list, names->key, w->qkv, queries, keys, order);
        list_linear(list, names->value, w->qkv, queries + keys, keys, NULL);
    }
    list_linear(list, names->out, w->out, 0, s.width, NULL);

    if (list->layout->ffn_norm) list_norm(list, names->ffn_norm, BLOCK == PARALLEL ? w->norm : w->ffn_norm);
    if (list->layout->gate) list_linear(list, names->gate, w->up, s.ffn, s.ffn, NULL);
    list_linear(list, names->up, w->up, 0, s.ffn, NULL);
    list_linear(list, names->down, w->down, 0, s.width, NULL);
}

// Learned or sinusoidal positions as a table of `height` rows. Those past the context are zeros.
static Matrix position_table(const Model *m, long height) {
    Shape s = m->shape;
    if (POS == LEARNED && height == s.context) return m->positions.value;

    Matrix table = new_matrix(m->arena, height, s.width);
    if (POS == LEARNED) copy(rows(table, 0, s.context), m->positions.value);
    if (POS == SINUSOIDAL) {
        fill_sinusoids(&(Pass){.length = s.context, .sinusoids = table});
        set_scaled(table.data, s.sinusoid_amplitude, table.data, s.context * s.width);
    }
    return table;
}

// `s` is the shape that the file states, which may have a longer context than the model, or its tied head written out.
static NamedTensors family_tensors(const Model *m, Shape s, const Family *family, const Layout *names) {
    TensorList list = {m, &family->layout, names, shape_of(family->has).bias, names->top};
    list_tensor(&list, names->tokens, "weight", (NamedTensor){NULL, m->tokens.value});
    for (long layer = 0; layer < s.layers; layer++) {
        list.owner = format("%s%s.%ld.", names->top, names->layer, layer);
        list_layer(&list, &m->layers[layer]);
    }

    list.owner = names->top;
    list_norm(&list, names->final_norm, m->final_norm);
    if (family->layout.positions)
        list_tensor(&list, names->positions, "weight", (NamedTensor){NULL, position_table(m, s.context)});

    list.owner = "";
    if (s.head == UNTIED) list_tensor(&list, names->head, "weight", (NamedTensor){NULL, m->head.weight.value});
    if (list.bias == FFN_BIASES) list_bias(&list, names->head, m->head.bias.value, s.vocab, NULL);
    return list.tensors;
}
