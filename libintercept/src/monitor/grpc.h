/* A gRPC client with one two-way stream, over a Unix socket. It never blocks. */
#pragma once

#include "tenant/descriptor.h"

#include <stddef.h>
#include <stdint.h>

#define GRPC_PREFIX_BYTES 5 /* a flag for compression, then the length */
#define GRPC_MAX_REPLY_BYTES 1024

struct grpc {
    void (*on_message)(const uint8_t *bytes, size_t size);
    struct descriptor socket;
    struct nghttp2_session *session; /* NULL while there is no stream */
    int32_t stream;
    bool has_ended;
    size_t unsent_size, partial_size;
    uint8_t unsent[32768];
    uint8_t partial[GRPC_PREFIX_BYTES + GRPC_MAX_REPLY_BYTES];
};

/* Returns a connected socket to `name` in `folder`, or -1. */
int grpc_dial(const char *folder, const char *name);

/* Takes over the socket and calls `method`. */
bool grpc_open(struct grpc *grpc, int socket, const char *method);

/* Queues a message, or drops it if the peer has stopped reading. */
void grpc_send(struct grpc *grpc, const uint8_t *bytes, size_t size);

/* Both close the stream, and return false, if it has ended or the peer talks nonsense. */
bool grpc_flush(struct grpc *grpc);
bool grpc_receive(struct grpc *grpc);

void grpc_close(struct grpc *grpc);
