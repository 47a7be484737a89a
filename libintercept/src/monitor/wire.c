#include "monitor/wire.h"

#include <string.h>

enum wire_type { VARINT = 0, FIXED_64 = 1, DELIMITED = 2, FIXED_32 = 5 };

static void put_byte(struct writer *writer, uint8_t byte) {
    if (writer->next < writer->end)
        *writer->next++ = byte;
    else
        writer->has_overflowed = true;
}

static void put_varint(struct writer *writer, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        put_byte(writer, value | 0x80);
    put_byte(writer, value);
}

static size_t varint_size(uint64_t value) {
    return value ? (64 - __builtin_clzll(value) + 6) / 7 : 1;
}

void put_number(struct writer *writer, int field, uint64_t value) {
    put_varint(writer, field << 3 | VARINT);
    put_varint(writer, value);
}

void put_string(struct writer *writer, int field, const char *text) {
    put_varint(writer, field << 3 | DELIMITED);
    put_varint(writer, strlen(text));
    while (*text)
        put_byte(writer, *text++);
}

void put_numbers(struct writer *writer, int field, const uint64_t *values, int count) {
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += varint_size(values[i]);
    put_varint(writer, field << 3 | DELIMITED);
    put_varint(writer, size);
    for (int i = 0; i < count; i++)
        put_varint(writer, values[i]);
}

static bool malformed(struct reader *reader) {
    reader->is_malformed = true;
    reader->next = reader->end;
    return false;
}

static bool get_varint(struct reader *reader, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && reader->next < reader->end; shift += 7) {
        uint8_t byte = *reader->next++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return malformed(reader);
}

bool get_number(struct reader *reader, uint64_t *value) {
    return reader->next < reader->end && get_varint(reader, value);
}

static bool get_bytes(struct reader *reader, uint64_t size, struct field *field) {
    if (size > (uint64_t)(reader->end - reader->next))
        return malformed(reader);
    field->has_bytes = true;
    field->bytes = (struct reader){reader->next, reader->next + size, false};
    reader->next += size;
    return true;
}

bool get_field(struct reader *reader, struct field *field) {
    uint64_t tag, size;
    if (!get_number(reader, &tag))
        return false;
    *field = (struct field){.number = tag >> 3};
    switch (tag & 7) {
    case VARINT:
        return get_varint(reader, &field->value);
    case DELIMITED:
        return get_varint(reader, &size) && get_bytes(reader, size, field);
    case FIXED_64:
        return get_bytes(reader, 8, field);
    case FIXED_32:
        return get_bytes(reader, 4, field);
    default:
        return malformed(reader);
    }
}
