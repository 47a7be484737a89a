#include "fuzz/target.h"

#include "monitor/grpc.h"
#include "monitor/messages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Fuzzers notice a signal, and not an exit status. */
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

uint64_t accepted[PARSERS];

static void parse_grant(const uint8_t *bytes, size_t size) {
    struct grant grant;
    if (!grant_decode(bytes, size, &grant))
        return;
    accepted[GRANT]++;
    REQUIRE(grant.guarantee_ppm > 0 && grant.guarantee_ppm <= WHOLE_PPM);
    REQUIRE(grant.gpu_count > 0 && grant.gpu_count <= MAX_GPUS && memchr(grant.key, 0, KEY_SIZE));
    for (int i = 0; i < grant.gpu_count; i++)
        REQUIRE(grant.memory_cap_bytes[i] > 0 && memchr(grant.gpu_uuids[i], 0, UUID_SIZE));
}

/* The library indexes, divides and multiplies by these. */
static bool parse_reply(const uint8_t *bytes, size_t size) {
    struct reply reply;
    if (!reply_decode(bytes, size, &reply))
        return false;
    REQUIRE(reply.gpu < MAX_GPUS && reply.refill_ppm > 0 && reply.fallback_ppm > 0);
    REQUIRE(reply.refill_ppm < INT64_MAX / (60 * SECOND) && reply.queue_ns < INT64_MAX / 2);
    REQUIRE(reply.memory_cap_bytes < MAX_MEMORY_BYTES && reply.context_bytes < MAX_MEMORY_BYTES);
    return true;
}

static void on_message(const uint8_t *bytes, size_t size) {
    REQUIRE(size <= GRPC_MAX_REPLY_BYTES);
    accepted[CONNECTION] += parse_reply(bytes, size);
}

/* Plays the bytes as a server's side, in pieces whose size varies with the input. */
static void parse_connection(const uint8_t *bytes, size_t size) {
    static struct grpc grpc = {.on_message = on_message};
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    REQUIRE(grpc_open(&grpc, ends[0], "/Service/Method"));
    const size_t piece_size = 1 + scramble(size) % 200;
    for (size_t sent = 0; sent < size && grpc_flush(&grpc); sent += piece_size) {
        send(ends[1], bytes + sent, least(piece_size, size - sent), MSG_NOSIGNAL);
        grpc_receive(&grpc);
        grpc_send(&grpc, (const uint8_t *)"report", 6);
    }
    close(ends[1]);
    while (grpc_receive(&grpc))
        ;
    REQUIRE(!grpc.session && !grpc.socket.open);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size == 0)
        return 0;
    if (bytes[0] % PARSERS == GRANT)
        parse_grant(bytes + 1, size - 1);
    else if (bytes[0] % PARSERS == REPLY)
        accepted[REPLY] += parse_reply(bytes + 1, size - 1);
    else
        parse_connection(bytes + 1, size - 1);
    return 0;
}
