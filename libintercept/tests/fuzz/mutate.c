/* Feeds the fuzz target with seeded mutations of valid inputs, so that it needs no special
 * compiler. Given a folder, it writes the valid inputs there instead, as a corpus for libFuzzer. */
#include "case.h"
#include "fuzz/target.h"
#include "monitor/wire.h"

#include <limits.h>
#include <nghttp2/nghttp2.h>

#define RUNS 30000

struct input {
    size_t size;
    uint8_t bytes[2048];
};

static void append(struct input *input, const void *bytes, size_t size) {
    size = least(size, sizeof input->bytes - input->size);
    memcpy(input->bytes + input->size, bytes, size);
    input->size += size;
}

static struct input valid_grant(void) {
    struct input input = {.bytes = {GRANT}};
    struct writer writer = {input.bytes + 1, input.bytes + sizeof input.bytes, false};
    put_string(&writer, 1, "0123456789abcdef");
    put_number(&writer, 2, 300000);
    put_string(&writer, 3, "GPU-00000000-1111-2222-3333-444444444444");
    put_string(&writer, 3, "GPU-55555555-6666-7777-8888-999999999999");
    put_numbers(&writer, 4, (uint64_t[]){1024 * MIB, 4096 * MIB}, 2);
    input.size = writer.next - input.bytes;
    return input;
}

static struct input valid_reply(void) {
    const uint64_t values[] = {1, 300000, 500000, 550000, 330000, 10 * MS, 1, 4096 * MIB, MIB, 7};
    struct input input = {.bytes = {REPLY}};
    struct writer writer = {input.bytes + 1, input.bytes + sizeof input.bytes, false};
    for (size_t i = 0; i < LENGTH(values); i++)
        put_number(&writer, i + 1, values[i]);
    input.size = writer.next - input.bytes;
    return input;
}

static void append_frame(struct input *input, uint8_t type, uint8_t flags, uint8_t stream,
                         const void *payload, uint8_t size) {
    append(input, (uint8_t[]){0, 0, size, type, flags, 0, 0, 0, stream}, 9);
    append(input, payload, size);
}

/* A server's whole side of a call with two replies, the second split over two frames. */
static struct input valid_connection(void) {
    static const char headers[] = "\x88\x5f\x10"
                                  "application/grpc";
    static const char trailers[] = "\x40\x0bgrpc-status\x01"
                                   "0";
    struct input input = {1, {CONNECTION}}, reply = valid_reply(), message = {0};
    append(&message, (uint8_t[]){0, 0, 0, 0, reply.size - 1}, 5);
    append(&message, reply.bytes + 1, reply.size - 1);

    append_frame(&input, NGHTTP2_SETTINGS, 0, 0, "\0\4\0\1\0\0", 6);
    append_frame(&input, NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0, "", 0);
    append_frame(&input, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, 1, headers, strlen(headers));
    append_frame(&input, NGHTTP2_DATA, 0, 1, message.bytes, message.size);
    append_frame(&input, NGHTTP2_PING, 0, 0, "12345678", 8);
    append_frame(&input, NGHTTP2_DATA, 0, 1, message.bytes, 3);
    append_frame(&input, NGHTTP2_WINDOW_UPDATE, 0, 1, "\0\0\1\0", 4);
    append_frame(&input, NGHTTP2_DATA, 0, 1, message.bytes + 3, message.size - 3);
    append_frame(&input, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS | NGHTTP2_FLAG_END_STREAM, 1,
                 trailers, strlen(trailers));
    append_frame(&input, NGHTTP2_GOAWAY, 0, 0, "\0\0\0\1\0\0\0\0", 8);
    return input;
}

/* Changes a byte, or cuts out or repeats a stretch. The first byte stays. */
static void mutate(struct input *input) {
    size_t at = 1 + random_below(input->size);
    int way = random_below(4);
    if (way == 0 && at < input->size) {
        input->bytes[at] ^= 1 << random_below(8);
    } else if (way == 1 && at < input->size) {
        input->bytes[at] = (uint8_t[]){0, 0x7f, 0x80, 0xff}[random_below(4)];
    } else {
        struct input before = *input;
        size_t resume_at = 1 + random_below(input->size);
        input->size = at;
        append(input, before.bytes + resume_at, before.size - resume_at);
    }
}

/* From a block of exactly its size, so that a sanitizer sees any read past the end. */
static void feed(const struct input *input) {
    uint8_t *copy = memcpy(malloc(input->size), input->bytes, input->size);
    LLVMFuzzerTestOneInput(copy, input->size);
    free(copy);
}

static void save(const struct input *input, const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/valid-%d", folder, input->bytes[0]);
    FILE *file = fopen(path, "w");
    CHECK(file && fwrite(input->bytes, input->size, 1, file) && fclose(file) == 0);
}

int main(int count, char **words) {
    const struct input valid[PARSERS] = {valid_grant(), valid_reply(), valid_connection()};
    for (int parser = 0; parser < PARSERS; parser++) {
        feed(&valid[parser]);
        COMPARE(accepted[parser], ==, parser == CONNECTION ? 2 : 1);
        if (count > 1)
            save(&valid[parser], words[1]);
    }
    for (int run = 0; count == 1 && run < RUNS; run++) {
        struct input input = valid[run % PARSERS];
        for (int mutations = 1 + random_below(4); mutations--;)
            mutate(&input);
        feed(&input);
    }
}
