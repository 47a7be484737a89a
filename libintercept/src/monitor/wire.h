/* As much of the protobuf wire format as flat messages need. Nothing here allocates. */
#pragma once

#include "basics.h"

#include <stddef.h>

struct writer {
    uint8_t *next, *end;
    bool has_overflowed;
};

void put_number(struct writer *writer, int field, uint64_t value);
void put_string(struct writer *writer, int field, const char *text);
void put_numbers(struct writer *writer, int field, const uint64_t *values, int count);

/* For `sint64` fields. */
static inline uint64_t zigzag(int64_t value) {
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

struct reader {
    const uint8_t *next, *end;
    bool is_malformed;
};

struct field {
    uint64_t number;
    bool has_bytes; /* else it has a value */
    uint64_t value;
    struct reader bytes;
};

/* Both return false at the end, or at the first malformed byte. */
bool get_field(struct reader *reader, struct field *field);
bool get_number(struct reader *reader, uint64_t *value);
