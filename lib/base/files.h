// Reading files. With paths.h and output.h, this is all that the program needs of the file system.
#pragma once
#include "output.h"

#define check_read(path, worked) ((worked) ? (void)0 : fail("cannot read %s: %s", path, strerror(errno)))

static FILE *open_to_read(const char *path) {
    FILE *file = fopen(path, "rb");
    check_read(path, file);
    return file;
}

enum { READ_AT_ONCE = 1 << 16 };

// Appends up to READ_AT_ONCE bytes. Returns false at the end of the file.
static bool read_more(FILE *file, Bytes *bytes, const char *name) {
    reserve(bytes, READ_AT_ONCE);
    bytes->size += fread(bytes->data + bytes->size, 1, READ_AT_ONCE, file);
    bytes->data[bytes->size] = 0;
    check_read(name, !ferror(file));
    return !feof(file);
}

static Bytes read_file(const char *path, long most_bytes) {
    FILE *file = open_to_read(path);
    Bytes bytes = {0};
    while (read_more(file, &bytes, path) && bytes.size <= most_bytes) continue;
    if (bytes.size > most_bytes) fail("%s is over %ld MB, the limit for such a file", path, most_bytes / 1000000);
    fclose(file);
    return bytes;
}
