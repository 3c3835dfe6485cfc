// Writes GGUF, llama.cpp's format: typed keys, a list of the tensors, then their bytes, each padded to 32.
#pragma once
#include "safetensors.h"

enum { GGUF_U32 = 4, GGUF_I32, GGUF_F32, GGUF_BOOL, GGUF_STRING, GGUF_ARRAY, GGUF_ALIGNMENT = 32 };

typedef struct {
    Bytes bytes;
    long count;
} GgufKeys;

static void append_u32(Bytes *to, uint32_t number) { append(to, &number, 4); }
static void append_u64(Bytes *to, long number) { append(to, &number, 8); }

// A string in GGUF is its length and then its bytes.
static void append_sized(Bytes *to, Bytes text) {
    append_u64(to, text.size);
    append_bytes(to, text);
}

// Starts a key. The caller appends its value to the bytes that are returned.
static Bytes *gguf_key(GgufKeys *keys, const char *key, int type) {
    append_sized(&keys->bytes, bytes_of(key));
    append_u32(&keys->bytes, type);
    keys->count++;
    return &keys->bytes;
}

static void gguf_number(GgufKeys *keys, const char *key, int type, double number) {
    Bytes *value = gguf_key(keys, key, type);
    if (type == GGUF_F32) append(value, &(float){number}, 4);
    else if (type == GGUF_BOOL) append(value, &(char){number != 0}, 1);
    else append_u32(value, (long)number);
}

static void gguf_string(GgufKeys *to, const char *key, const char *s) {
    append_sized(gguf_key(to, key, GGUF_STRING), bytes_of(s));
}

// Starts a key whose value is an array. The caller appends the `count` items to the bytes that are returned.
static Bytes *gguf_array(GgufKeys *keys, const char *key, int type, long count) {
    append_u32(gguf_key(keys, key, GGUF_ARRAY), type);
    append_u64(&keys->bytes, count);
    return &keys->bytes;
}

// Appends the zeros that bring a part of `size` bytes up to a multiple of the alignment.
static void append_padding(Bytes *to, long size) {
    append(to, (char[GGUF_ALIGNMENT]){0}, round_up(size, GGUF_ALIGNMENT) - size);
}

static void write_gguf(const char *path, const GgufKeys *keys, NamedTensors list) {
    Bytes pending = {0};               // what is not written yet
    append(&pending, "GGUF\3\0\0", 8); // version 3
    append_u64(&pending, list.count);
    append_u64(&pending, keys->count);
    append_bytes(&pending, keys->bytes);

    for (long i = 0, offset = 0; i < list.count; i++) {
        const NamedTensor *t = &list.items[i];
        Matrix m = t->values;
        append_sized(&pending, bytes_of(t->name));
        append_u32(&pending, t->is_vector ? 1 : 2);                          // the number of dimensions
        append_u64(&pending, t->is_vector ? m.rows * m.columns : m.columns); // innermost size first
        if (!t->is_vector) append_u64(&pending, m.rows);
        append_u32(&pending, t->type);
        append_u64(&pending, offset);
        offset += round_up(stored_size(t), GGUF_ALIGNMENT);
    }
    append_padding(&pending, pending.size);

    Output output = begin_output(at_path(path));
    for (const NamedTensor *t = list.items; t < list.items + list.count; t++) {
        write_values(&output, &pending, t, 0);
        append_padding(&pending, stored_size(t));
    }
    write_output(&output, pending);
    finish_output(&output);
}
