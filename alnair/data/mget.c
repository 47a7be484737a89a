/* Read many blobs from Redis into one buffer, in one call from Python.
 *
 * A training loop keeps the GIL busy, and a reader in Python waits for it after every recv. */

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* As in formats.py. */
enum { KEY_BYTES = 21, CHUNK_BYTES = 262128, WINDOW_BYTES = 4 << 20, WINDOW_CHUNKS = 2048 };

enum { STAGE_BYTES = 64 << 10, LARGE_BYTES = 16 << 10, LINE_BYTES = 32 };

static const char KEY_HEADER[] = "$23\r\n"; /* a key and a chunk's number */
enum { HEADER_BYTES = sizeof KEY_HEADER - 1, ARGUMENT_BYTES = HEADER_BYTES + KEY_BYTES + 2 + 2 };

struct chunk {
    const uint8_t *key;
    uint16_t number;
    int64_t size_bytes;
    uint8_t *destination;
    bool *missed;
};

/* Every function that takes a reader returns 0, or an errno that leaves the connection useless. */
struct reader {
    int socket;
    int timeout_ms;
    size_t count;         /* of the chunks that the next MGET will ask for */
    int64_t window_bytes; /* their size */
    size_t start, end;    /* of what is staged and not yet used */
    struct chunk chunks[WINDOW_CHUNKS];
    uint8_t request[LINE_BYTES + WINDOW_CHUNKS * ARGUMENT_BYTES];
    uint8_t stage[STAGE_BYTES];
};

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Follows a failed send or receive, and returns 0 once it is worth trying again. */
static int await(const struct reader *reader, short event) {
    if (errno != EAGAIN && errno != EINTR)
        return errno;
    struct pollfd watched = {.fd = reader->socket, .events = event};
    int ready = poll(&watched, 1, reader->timeout_ms);
    if (ready == 0)
        return ETIMEDOUT;
    return ready < 0 && errno != EINTR ? errno : 0;
}

static size_t format_request(struct reader *reader) {
    uint8_t *at = reader->request;
    at += snprintf((char *)at, LINE_BYTES, "*%u\r\n$4\r\nMGET\r\n", (unsigned)reader->count + 1);
    for (const struct chunk *chunk = reader->chunks; chunk < reader->chunks + reader->count;
         chunk++) {
        const uint8_t tail[] = {chunk->number >> 8, chunk->number & 0xff, '\r', '\n'};
        at = mempcpy(at, KEY_HEADER, HEADER_BYTES);
        at = mempcpy(at, chunk->key, KEY_BYTES);
        at = mempcpy(at, tail, sizeof tail);
    }
    return at - reader->request;
}

static int send_request(struct reader *reader) {
    int error = 0;
    for (size_t done = 0, total = format_request(reader); done < total && !error;) {
        ssize_t sent =
            send(reader->socket, reader->request + done, total - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0)
            done += sent;
        else
            error = await(reader, POLLOUT);
    }
    return error;
}

/* Takes the reply's next bytes. They land in place, and only what follows them is staged: after
 * a large value, just enough for the next header, so that large values are never copied. */
static int take(struct reader *reader, uint8_t *destination, size_t size_bytes) {
    size_t done = smaller(size_bytes, reader->end - reader->start);
    memcpy(destination, reader->stage + reader->start, done);
    reader->start += done;
    while (done < size_bytes) {
        struct iovec parts[] = {
            {destination + done, size_bytes - done},
            {reader->stage, size_bytes >= LARGE_BYTES ? LINE_BYTES : STAGE_BYTES},
        };
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
        ssize_t received = recvmsg(reader->socket, &message, MSG_DONTWAIT);
        if (received <= 0) {
            int error = received == 0 ? ECONNRESET : await(reader, POLLIN);
            if (error)
                return error;
            continue;
        }
        size_t placed = smaller(received, size_bytes - done);
        done += placed;
        reader->start = 0;
        reader->end = received - placed;
    }
    return 0;
}

/* Takes a line such as "$3072\r\n", which must start with `kind`. */
static int take_number(struct reader *reader, char kind, int64_t *number) {
    char line[LINE_BYTES] = {0};
    for (size_t length = 0; length == 0 || line[length - 1] != '\n'; length++) {
        int error = length < LINE_BYTES - 1 ? take(reader, (uint8_t *)line + length, 1) : EPROTO;
        if (error)
            return error;
    }
    char *end;
    *number = strtoll(line + 1, &end, 10);
    return line[0] == kind && end > line + 1 && strcmp(end, "\r\n") == 0 ? 0 : EPROTO;
}

static int take_chunk(struct reader *reader, const struct chunk *chunk) {
    int64_t size_bytes;
    int error = take_number(reader, '$', &size_bytes);
    if (error)
        return error;
    if (size_bytes == -1) {
        *chunk->missed = true;
        return 0;
    }
    if (size_bytes != chunk->size_bytes)
        return EBADMSG;
    uint8_t end[2];
    if ((error = take(reader, chunk->destination, size_bytes)) || (error = take(reader, end, 2)))
        return error;
    return memcmp(end, "\r\n", 2) == 0 ? 0 : EPROTO;
}

/* Asks for the chunks that have been gathered, and takes the whole reply. */
static int exchange(struct reader *reader) {
    int64_t count;
    int error;
    if ((error = send_request(reader)) || (error = take_number(reader, '*', &count)))
        return error;
    if (count != (int64_t)reader->count)
        return EPROTO;
    for (size_t i = 0; i < reader->count && !error; i++)
        error = take_chunk(reader, &reader->chunks[i]);
    reader->count = 0;
    reader->window_bytes = 0;
    return !error && reader->start != reader->end ? EPROTO : error;
}

/* Gathers a file's chunks, with an exchange whenever a window is full. */
static int gather(struct reader *reader, struct chunk chunk, int64_t left_bytes) {
    int error = 0;
    for (; left_bytes > 0 && !error; left_bytes -= CHUNK_BYTES) {
        chunk.size_bytes = smaller(left_bytes, CHUNK_BYTES);
        reader->chunks[reader->count++] = chunk;
        reader->window_bytes += chunk.size_bytes;
        if (reader->count == WINDOW_CHUNKS || reader->window_bytes >= WINDOW_BYTES)
            error = exchange(reader);
        chunk.number++;
        chunk.destination += chunk.size_bytes;
    }
    return error;
}

/* Lays the `count` files, which index the columns `keys` and `sizes`, end to end in `buffer`, and
 * says in `missed` which were not there. After an error, neither output means anything. */
__attribute__((visibility("default"))) int alnair_mget(int socket, int timeout_ms,
                                                       const uint8_t *keys, const int64_t *sizes,
                                                       const int64_t *files, size_t count,
                                                       uint8_t *buffer, bool *missed) {
    struct reader *reader = malloc(sizeof *reader);
    if (!reader)
        return ENOMEM;
    reader->socket = socket;
    reader->timeout_ms = timeout_ms;
    reader->count = reader->window_bytes = reader->start = reader->end = 0;
    int error = 0;
    for (size_t i = 0; i < count && !error; i++) {
        const uint8_t *key = keys + files[i] * KEY_BYTES;
        struct chunk first = {.key = key, .destination = buffer, .missed = &missed[i]};
        missed[i] = key[0] == 0; /* the key is not known yet */
        if (!missed[i])
            error = gather(reader, first, sizes[files[i]]);
        buffer += sizes[files[i]];
    }
    if (!error && reader->count > 0)
        error = exchange(reader);
    free(reader);
    return error;
}
