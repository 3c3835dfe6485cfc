// safetensors: the header's size in 8 bytes, a JSON header that lists the tensors, then their bytes.
#pragma once
#include "../base/files.h"
#include "../kernels/matrix.h"
#include "json.h"

enum { MOST_HEADER_BYTES = 100000000, TENSOR_CHUNK = 1 << 20 };

// Our own files start with a checksum of all that follows it, chained over pieces of TENSOR_CHUNK bytes.
static const char CHECKSUM_START[] = "{\"__metadata__\":{\"checksum\":\"";
enum { CHECKSUM_END = 8 + sizeof CHECKSUM_START - 1 + 16 };
static char *header_start(uint64_t total) { return format("%s%s", CHECKSUM_START, hexadecimal(total)); }

typedef struct {
    const char *path;
    FILE *stream;
    long data_start;
    Json header;
    const Json *metadata;
} TensorFile;

// How a file stores a number. The first two have the same numbers in GGUF.
typedef enum { F32, F16, BF16_BITS, U8 } StoredType;
static const char STORED_TYPES[] = "F32|F16|BF16|U8";
static const long STORED_BYTES[] = {4, 2, 2, 1};

// A tensor in a file: `values`, stored as [rows, columns], or if `is_vector` as one list.
typedef struct {
    const char *name;
    Matrix values;
    bool is_vector;
    const long *order; // if there is one, the file's row i is row order[i] of `values`
    StoredType type;   // to write it as. For U8 the values are whole numbers up to 255, and only a U8 is read.
} NamedTensor;

typedef struct {
    NamedTensor *items;
    long count;
} NamedTensors;

static void add_named(NamedTensors *list, NamedTensor t) { PUSH(list->items, list->count, t); }

static Matrix stored_row(const NamedTensor *t, long i) { return rows(t->values, t->order ? t->order[i] : i, 1); }

static long stored_size(const NamedTensor *t) { return STORED_BYTES[t->type] * t->values.rows * t->values.columns; }

#define fail_damaged(file, ...) fail("%s is damaged: %s", (file)->path, format(__VA_ARGS__))

static void read_next(const TensorFile *file, void *to, size_t size) {
    if (fread(to, 1, size, file->stream) == size) return;
    check_read(file->path, !ferror(file->stream));
    fail_damaged(file, "it is cut short");
}

// Item `index` of a list of sizes, or -1 if it is not a size.
static long size_at(Json list, long index) {
    if (index >= list.size || list.items[index].type != JSON_NUMBER) return -1;
    double size = list.items[index].number;
    return is_within(size, 0, 0x1p53) && size == floor(size) ? size : -1;
}

static TensorFile tensors_in(int descriptor, const char *path) {
    TensorFile file = {path, descriptor < 0 ? NULL : fdopen(descriptor, "rb")};
    check_read(path, file.stream && !fseek(file.stream, 0, SEEK_SET));

    uint64_t size;
    read_next(&file, &size, 8);
    if (opens_with(path, "version https://git-lfs.", ""))
        fail("%s is a Git LFS pointer, not the file itself; fetch that with git lfs pull", path);
    if (size > MOST_HEADER_BYTES) fail_damaged(&file, "its header claims over %d MB", MOST_HEADER_BYTES / 1000000);
    file.data_start = 8 + size;

    SCOPED char *text = allocate(size, 1);
    read_next(&file, text, size);
    file.header = parse_json(text, size, format("%s is damaged: its header", path));
    file.metadata = json_get(&file.header, "__metadata__");
    return file;
}

static TensorFile open_tensors(const char *path) { return tensors_in(open(path, O_RDONLY | O_NONBLOCK), path); }

static void close_tensors(TensorFile *file) {
    fclose(file->stream);
    free_json(&file->header);
}
#define CLOSING __attribute__((cleanup(close_tensors)))

static void verify_checksum(const TensorFile *file) {
    SCOPED char *piece = allocate(TENSOR_CHUNK, 1);
    char start[CHECKSUM_END + 1] = {0};
    uint64_t total = 0;
    rewind(file->stream);
    read_next(file, start, CHECKSUM_END);
    for (long size; (size = fread(piece, 1, TENSOR_CHUNK, file->stream));) total = checksum(total, piece, size);
    if (!same(start + 8, header_start(total))) fail_damaged(file, "it is cut short, or its checksum does not match");
}

// F16 has a sign, 5 bits of exponent and 10 of fraction. NaN comes back as infinity; both are refused.
static float from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent == 31) return INFINITY;
    long steps = exponent ? (fraction + 1024L) << (exponent - 1) : fraction; // of 2^-24, the least that it can hold
    return (bits >> 15 ? -0x1p-24f : 0x1p-24f) * steps;
}

// The nearest F16, or of two as near the even one. A fraction that rounds up to 2 carries into the exponent.
static uint16_t to_half(float x) {
    int exponent = ilogbf(fmaxf(fabsf(x), 0x1p-14f)); // below that, the steps get no finer
    long steps = lrintf(ldexpf(fabsf(x), 10 - exponent));
    return (signbit(x) ? 1 << 15 : 0) + ((exponent + 14) << 10) + steps;
}

// Makes a tensor one that is written as F16, in which 65520 rounds to infinity.
static void store_as_half(NamedTensor *t) {
    t->type = F16;
    for (long i = 0; i < t->values.rows; i++)
        for (long j = 0; j < t->values.columns; j++)
            if (fabs(*at(t->values, i, j)) >= 65520)
                fail("%s has a weight too large for F16, which ends at 65504; export without --half", t->name);
}

// Reads a tensor into t->values, which may be a transpose. One row or column may be stored as a list.
static void read_tensor(const TensorFile *file, const NamedTensor *t) {
    Matrix to = t->values;
    const Json *entry = json_get(&file->header, t->name);
    const char *name = t->name, *type = json_string(entry, "dtype", "none");
    if (!entry) fail_damaged(file, "the tensor %s is missing", name);
    long stored = place_among(type, STORED_TYPES);
    if (stored < 0 || (stored == U8) != (t->type == U8))
        fail("%s is damaged or unsupported: the tensor %s is %s, not %s", file->path, name, type,
             t->type == U8 ? "U8" : "F32, F16 or BF16");

    Json shape = json_list(entry, "shape"), offsets = json_list(entry, "data_offsets");
    long rank = shape.size, row_bytes = to.columns * STORED_BYTES[stored];
    long begin = size_at(offsets, 0), height = rank == 1 ? 1 : size_at(shape, 0), width = size_at(shape, rank == 2);
    bool as_matrix = height == to.rows && width == to.columns;
    bool as_list = height == 1 && width == to.rows && to.columns == 1;
    if (rank > 2 || !(as_matrix || as_list) || begin < 0 || size_at(offsets, 1) - begin != to.rows * row_bytes)
        fail_damaged(file, "the tensor %s does not have the shape [%ld, %ld]", name, to.rows, to.columns);

    SCOPED void *bytes = allocate(row_bytes, 1);
    const uint16_t *halves = bytes;
    check_read(file->path, !fseek(file->stream, file->data_start + begin, SEEK_SET));
    for (long i = 0; i < to.rows; i++) {
        Matrix line = stored_row(t, i);
        read_next(file, bytes, row_bytes);
        for (long j = 0; j < to.columns; j++) {
            float x = stored == F32 ? ((float *)bytes)[j] : ((uint8_t *)bytes)[j];
            if (stored == F16) x = from_half(halves[j]);
            if (stored == BF16_BITS) memcpy(&x, &(uint32_t){(uint32_t)halves[j] << 16}, sizeof x);
            if (!isfinite(x)) fail_damaged(file, "the tensor %s holds a number that is not finite", name);
            *at(line, 0, j) = x;
        }
    }
}

// Adds ,"key":"value" to the metadata of a file that is to be written.
static void add_metadata(Bytes *to, const char *key, const char *value) {
    append_format(to, ",\"%s\":%s", key, as_json(value));
}

static void append_stored(Bytes *to, float x, StoredType type) {
    if (type == F32) append(to, &x, 4);
    else append(to, &(uint16_t){type == F16 ? to_half(x) : (uint8_t)x}, STORED_BYTES[type]); // low byte first
}

// Adds the tensor to `pending`, and writes the whole pieces of that. Returns the checksum so far.
static uint64_t write_values(const Output *output, Bytes *pending, const NamedTensor *t, uint64_t total) {
    for (long i = 0; i < t->values.rows; i++) {
        Matrix m = stored_row(t, i);
        if (t->type == F32 && m.column_step == 1) append(pending, m.data, 4 * m.columns);
        else
            for (long j = 0; j < m.columns; j++) append_stored(pending, *at(m, 0, j), t->type);

        while (pending->size >= TENSOR_CHUNK) {
            total = checksum(total, pending->data, TENSOR_CHUNK);
            write_output(output, (Bytes){pending->data, TENSOR_CHUNK});
            pending->size -= TENSOR_CHUNK;
            memmove(pending->data, pending->data + TENSOR_CHUNK, pending->size);
        }
    }
    return total;
}

static void write_tensors(Place place, NamedTensors list, const char *metadata) {
    SCOPED Bytes pending = {0};
    append_format(&pending, "\",\"format\":\"pt\"%s}", metadata);
    for (long i = 0, offset = 0; i < list.count; i++) {
        const NamedTensor *t = &list.items[i];
        Matrix m = t->values;
        const char *shape = t->is_vector ? format("%ld", m.rows * m.columns) : format("%ld,%ld", m.rows, m.columns);
        append_format(&pending, ",\"%s\":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%ld,%ld]}", t->name,
                      choice_at(STORED_TYPES, t->type), shape, offset, offset + stored_size(t));
        offset += stored_size(t);
    }
    append_format(&pending, "}%*s", (int)(7 - (CHECKSUM_END + pending.size) % 8), ""); // the data is aligned to 8 bytes

    Output output = begin_output(place);
    write_output(&output, (Bytes){(char *)&(uint64_t){CHECKSUM_END - 8 + pending.size}, 8});
    write_output(&output, bytes_of(header_start(0)));
    uint64_t total = 0;
    for (long i = 0; i < list.count; i++) total = write_values(&output, &pending, &list.items[i], total);
    if (pending.size) total = checksum(total, pending.data, pending.size);
    write_output(&output, pending);

    // Now that the checksum is known, it replaces the zeros at the start.
    check_output(&output, lseek(output.descriptor, 8, SEEK_SET) == 8);
    write_output(&output, bytes_of(header_start(total)));
    finish_output(&output);
}
