// Our tensors under a family's names and in its order. They are views, so one list serves for reading and for writing.
#pragma once
#include "../formats/safetensors.h"
#include "families.h"
#include "language_model.h"

typedef struct {
    const Model *model;
    const Layout *layout, *names; // the family's, and the file's
    long bias;                    // where the family has biases
    NamedTensor *items;
    long count;
} TensorList;

static void list_tensor(TensorList *list, NamedTensor t, long height, long width) {
    if (t.values.rows != height || t.values.columns != width)
        fail("model.h was edited: its %s is [%ld, %ld], unlike a stock model's", t.name, t.values.rows,
             t.values.columns);
    list->items = grow_array(list->items, list->count, sizeof t);
    list->items[list->count++] = t;
}

// A bias that our model lacks is zeros.
static void list_vector(TensorList *list, const char *name, Weight w, long size, const long *order) {
    Matrix values = w.value.data ? w.value : new_matrix(list->model->arena, 1, size);
    list_tensor(list, (NamedTensor){name, transposed(values), true, order}, size, 1);
}

static void list_norm(TensorList *list, const char *owner, const char *name, Norm w) {
    list_vector(list, format("%s%s.weight", owner, name), w.gain, list->model->shape.width, NULL);
    if (list->bias != NO_BIASES)
        list_vector(list, format("%s%s.bias", owner, name), w.bias, list->model->shape.width, NULL);
}

// Some outputs of one of our linears, as one of theirs.
typedef struct {
    Linear whole;
    long first, outputs, inputs;
    bool has_bias;
    const long *order;
} Slice;

static void list_linear(TensorList *list, const char *owner, const char *name, Slice slice) {
    Matrix whole = slice.whole.weight.value,
           weight = rows(whole, slice.first, MIN(slice.outputs, whole.rows - slice.first));
    list_tensor(list, (NamedTensor){format("%s%s.weight", owner, name), weight, .order = slice.order}, slice.outputs,
                slice.inputs);
    if (list->names->transposed) list->items[list->count - 1].values = transposed(weight);

    Weight bias = weight_columns(slice.whole.bias, slice.first, slice.outputs);
    if (slice.has_bias) list_vector(list, format("%s%s.bias", owner, name), bias, slice.outputs, slice.order);
}

static void list_table(TensorList *list, const char *owner, const char *name, Matrix table, long height) {
    list_tensor(list, (NamedTensor){format("%s%s.weight", owner, name), table}, height, list->model->shape.width);
}

static const long *qkv_by_head(const Model *m) {
    long size = m->shape.head_size, *order = new_array(m->arena, 3 * m->shape.width, sizeof *order);
    for (long i = 0; i < 3 * m->shape.width; i++)
        order[i] = i / size % 3 * m->shape.width + i / (3 * size) * size + i % size;
    return order;
}

static const long *adjacent_pairs(const Model *m) {
    long size = m->shape.head_size, *order = new_array(m->arena, m->shape.heads * size, sizeof *order);
    for (long i = 0; i < m->shape.heads * size; i++) {
        long place = i % size;
        order[i] = place < m->shape.rotated ? i - place + place / 2 + place % 2 * (m->shape.rotated / 2) : i;
    }
    return order;
}

static void list_attention(TensorList *list, const char *owner, const Layer *w) {
    const Layout *names = list->names;
    Shape s = list->model->shape;
    long queries = s.heads * s.head_size, keys = s.kv_heads * s.head_size;
    bool bias = list->bias == ALL_BIASES;
    if (list->layout->qkv) {
        const long *order = names->qkv_by_head ? qkv_by_head(list->model) : NULL;
        list_linear(list, owner, names->qkv, (Slice){w->qkv, 0, queries + 2 * keys, s.width, bias, order});
    } else {
        const long *order = names->adjacent_pairs ? adjacent_pairs(list->model) : NULL;
        list_linear(list, owner, names->query, (Slice){w->qkv, 0, queries, s.width, bias, order});
        list_linear(list, owner, names->key, (Slice){w->qkv, queries, keys, s.width, bias, order});
        list_linear(list, owner, names->value, (Slice){w->qkv, queries + keys, keys, s.width, bias});
    }
    list_linear(list, owner, names->out, (Slice){w->out, 0, s.width, queries, bias});
}

static void list_layer(TensorList *list, long layer) {
    const Layout *names = list->names;
    Shape s = list->model->shape;
    const Layer *w = &list->model->layers[layer];
    const char *owner = format("%s%s.%ld.", names->top, names->layer, layer);
    list_norm(list, owner, names->norm, w->norm);
    list_attention(list, owner, w);

    bool bias = list->bias != NO_BIASES;
    if (list->layout->ffn_norm) list_norm(list, owner, names->ffn_norm, BLOCK == PARALLEL ? w->norm : w->ffn_norm);
    if (list->layout->gate) list_linear(list, owner, names->gate, (Slice){w->up, s.ffn, s.ffn, s.width, bias});
    list_linear(list, owner, names->up, (Slice){w->up, 0, s.ffn, s.width, bias});
    list_linear(list, owner, names->down, (Slice){w->down, 0, s.width, s.ffn, bias});
}

// In GGUF, a multiple of 256 rows: llama.cpp rounds its context up to one, and aborts past the table's end.
static long stock_context(Shape s, const Family *family, bool gguf) {
    return gguf && family->layout.positions ? round_up(s.context, 256) : s.context;
}

static Matrix position_table(const Model *m, long height) {
    Shape s = m->shape;
    if (POS == LEARNED && (height == s.context || m->positions.value.rows != s.context)) return m->positions.value;

    Matrix table = new_matrix(m->arena, height, s.width);
    if (POS == LEARNED) copy(rows(table, 0, s.context), m->positions.value);
    else {
        fill_sinusoids(&(Pass){.length = s.context, .sinusoids = table}, 10000);
        for (long i = 0; i < s.context * s.width; i++) table.data[i] *= SINUSOID_AMPLITUDE;
    }
    return table;
}

// Whether the list holds the first number of a tensor, and its last.
static bool is_listed(const TensorList *list, Matrix tensor) {
    int found = 0;
    for (const NamedTensor *t = list->items; t < list->items + list->count; t++) {
        Matrix whole = t->values.column_step == 1 ? t->values : transposed(t->values);
        const real *ends[] = {tensor.data, at(tensor, tensor.rows - 1, tensor.columns - 1)};
        for (int i = 0; i < 2; i++) {
            long offset = ((intptr_t)ends[i] - (intptr_t)whole.data) / (long)sizeof(real);
            if (offset >= 0 && offset / whole.row_step < whole.rows && offset % whole.row_step < whole.columns)
                found |= 1 << i;
        }
    }
    return found == 3;
}

static TensorList stock_tensors(const Model *m, const Family *family, bool gguf) {
    Shape s = m->shape;
    const Layout *names = gguf ? &GGUF_LAYOUT : &family->layout;
    TensorList list = {m, &family->layout, names, shape_of(family->has).bias};
    list_table(&list, names->top, names->tokens, m->tokens.value, s.vocab);
    for (long layer = 0; layer < s.layers; layer++) list_layer(&list, layer);
    list_norm(&list, names->top, names->final_norm, m->final_norm);
    if (s.head == UNTIED || (gguf && family == &GPT_NEOX)) // llama.cpp cannot tie a GPT-NeoX's
        list_table(&list, "", names->head, m->head.weight.value, s.vocab);

    if (list.bias == FFN_BIASES) list_vector(&list, format("%s.bias", names->head), m->head.bias, s.vocab, NULL);

    long context = stock_context(s, family, gguf);
    if (family->layout.positions) list_table(&list, names->top, names->positions, position_table(m, context), context);
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        if (t->value.data != m->positions.value.data && !is_listed(&list, t->value))
            fail("model.h was edited: no stock model has its tensor %s", t->name);
    return list;
}
