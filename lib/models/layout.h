// Our tensors under a family's names and in its order. They are views, so one list serves for reading and for writing.
#pragma once
#include "../formats/safetensors.h"
#include "families.h"
#include "language_model.h"

typedef struct {
    const Model *model;
    const Layout *layout;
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
    list_vector(list, format("%s%s.bias", owner, name), w.bias, list->model->shape.width, NULL);
}

static void list_linear(TensorList *list, const char *name, Linear w, long outputs, long inputs, const long *order) {
    list_tensor(list, (NamedTensor){format("%s.weight", name), w.weight.value, .order = order}, outputs, inputs);
    if (list->layout->transposed) list->items[list->count - 1].values = transposed(w.weight.value);
    list_vector(list, format("%s.bias", name), w.bias, outputs, order);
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

static void list_layer(TensorList *list, long layer) {
    const Layout *names = list->layout;
    Shape s = list->model->shape;
    Layer w = list->model->layers[layer];
    const char *owner = format("%s%s.%ld.", names->top, names->layer, layer);
    const long *order = names->qkv_by_head ? qkv_by_head(list->model) : NULL;

    list_norm(list, owner, names->norm, w.norm);
    list_linear(list, format("%s%s", owner, names->qkv), w.qkv, 3 * s.width, s.width, order);
    list_linear(list, format("%s%s", owner, names->out), w.out, s.width, s.width, NULL);
    list_norm(list, owner, names->ffn_norm, BLOCK == PARALLEL ? w.norm : w.ffn_norm);
    list_linear(list, format("%s%s", owner, names->up), w.up, s.ffn, s.width, NULL);
    list_linear(list, format("%s%s", owner, names->down), w.down, s.width, s.ffn, NULL);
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
    TensorList list = {m, names};
    list_table(&list, names->top, names->tokens, m->tokens.value, s.vocab);
    for (long layer = 0; layer < s.layers; layer++) list_layer(&list, layer);
    list_norm(&list, names->top, names->final_norm, m->final_norm);
    if (s.head == UNTIED || (gguf && family == &GPT_NEOX)) // llama.cpp cannot tie a GPT-NeoX's
        list_table(&list, "", names->head, m->head.weight.value, s.vocab);

    long context = stock_context(s, family, gguf);
    if (family->layout.positions) list_table(&list, names->top, names->positions, position_table(m, context), context);
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        if (t->value.data != m->positions.value.data && !is_listed(&list, t->value))
            fail("model.h was edited: no stock model has its tensor %s", t->name);
    return list;
}
