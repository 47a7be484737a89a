#include "monitor/grpc.h"

#include "basics.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int grpc_dial(const char *folder, const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int capacity = sizeof address.sun_path;
    int shortcut = -1;
    if (snprintf(address.sun_path, capacity, "%s/%s", folder, name) >= capacity) {
        shortcut = open(folder, O_PATH | O_CLOEXEC); /* a socket's path has only 107 bytes */
        snprintf(address.sun_path, capacity, "/proc/self/fd/%d/%s", shortcut, name);
    }
    int dialled = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (dialled >= 0 && connect(dialled, (struct sockaddr *)&address, sizeof address) != 0) {
        close(dialled);
        dialled = -1;
    }
    if (shortcut >= 0)
        close(shortcut);
    return dialled;
}

static nghttp2_ssize write_socket(nghttp2_session *session, const uint8_t *bytes, size_t size,
                                  int flags, void *owner) {
    (void)session, (void)flags;
    ssize_t sent = send(((struct grpc *)owner)->socket.number, bytes, size, MSG_NOSIGNAL);
    if (sent >= 0)
        return sent;
    return errno == EAGAIN ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static nghttp2_ssize give_unsent(nghttp2_session *session, int32_t stream, uint8_t *bytes,
                                 size_t capacity, uint32_t *flags, nghttp2_data_source *source,
                                 void *owner) {
    (void)session, (void)stream, (void)flags, (void)source;
    struct grpc *grpc = owner;
    size_t size = least(capacity, grpc->unsent_size);
    if (size == 0)
        return NGHTTP2_ERR_DEFERRED;
    memcpy(bytes, grpc->unsent, size);
    memmove(grpc->unsent, grpc->unsent + size, grpc->unsent_size -= size);
    return size;
}

/* A message may arrive in pieces, or several in one. */
static int take_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
                     size_t size, void *owner) {
    (void)session, (void)flags, (void)stream;
    struct grpc *grpc = owner;
    for (size_t i = 0; i < size; i++) {
        grpc->partial[grpc->partial_size++] = bytes[i];
        if (grpc->partial_size < GRPC_PREFIX_BYTES)
            continue;
        uint32_t length;
        memcpy(&length, grpc->partial + 1, sizeof length);
        length = ntohl(length);
        if (grpc->partial[0] != 0 || length > GRPC_MAX_REPLY_BYTES)
            return NGHTTP2_ERR_CALLBACK_FAILURE;
        if (grpc->partial_size == GRPC_PREFIX_BYTES + length) {
            grpc->on_message(grpc->partial + GRPC_PREFIX_BYTES, length);
            grpc->partial_size = 0;
        }
    }
    return 0;
}

static int watch_for_end(nghttp2_session *session, const nghttp2_frame *frame, void *owner) {
    (void)session;
    uint8_t type = frame->hd.type;
    bool is_content = type == NGHTTP2_HEADERS || type == NGHTTP2_DATA;
    if (type == NGHTTP2_GOAWAY || type == NGHTTP2_RST_STREAM ||
        (is_content && frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        ((struct grpc *)owner)->has_ended = true;
    return 0;
}

static bool start_session(struct grpc *grpc) {
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return false;
    nghttp2_session_callbacks_set_send_callback2(callbacks, write_socket);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, take_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, watch_for_end);
    if (nghttp2_session_client_new(&grpc->session, callbacks, grpc) != 0)
        grpc->session = NULL;
    nghttp2_session_callbacks_del(callbacks);
    return grpc->session && nghttp2_submit_settings(grpc->session, 0, NULL, 0) == 0;
}

static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

bool grpc_open(struct grpc *grpc, int socket, const char *method) {
    const nghttp2_nv headers[] = {
        header(":method", "POST"), header(":scheme", "http"),
        header(":path", method),   header(":authority", "localhost"),
        header("te", "trailers"),  header("content-type", "application/grpc"),
    };
    const nghttp2_data_provider2 body = {.read_callback = give_unsent};
    grpc->unsent_size = grpc->partial_size = 0;
    grpc->has_ended = false;
    if (descriptor_adopt(&grpc->socket, socket) && start_session(grpc) &&
        (grpc->stream = nghttp2_submit_request2(grpc->session, NULL, headers, LENGTH(headers),
                                                &body, NULL)) > 0)
        return true;
    grpc_close(grpc);
    return false;
}

void grpc_send(struct grpc *grpc, const uint8_t *bytes, size_t size) {
    if (!grpc->session || GRPC_PREFIX_BYTES + size > sizeof grpc->unsent - grpc->unsent_size)
        return;
    uint8_t *prefix = grpc->unsent + grpc->unsent_size;
    prefix[0] = 0;
    memcpy(prefix + 1, &(uint32_t){htonl(size)}, sizeof(uint32_t));
    memcpy(prefix + GRPC_PREFIX_BYTES, bytes, size);
    grpc->unsent_size += GRPC_PREFIX_BYTES + size;
    nghttp2_session_resume_data(grpc->session, grpc->stream);
}

static bool unless_failed(struct grpc *grpc, bool has_succeeded) {
    if (!has_succeeded || grpc->has_ended)
        grpc_close(grpc);
    return grpc->session;
}

bool grpc_flush(struct grpc *grpc) {
    return grpc->session && (!nghttp2_session_want_write(grpc->session) ||
                             unless_failed(grpc, descriptor_check(&grpc->socket) &&
                                                     nghttp2_session_send(grpc->session) == 0));
}

bool grpc_receive(struct grpc *grpc) {
    if (!grpc->session || !unless_failed(grpc, descriptor_check(&grpc->socket)))
        return false;
    uint8_t bytes[4096];
    ssize_t size = recv(grpc->socket.number, bytes, sizeof bytes, 0);
    if (size < 0 && errno == EAGAIN)
        return true;
    return unless_failed(grpc, size > 0 &&
                                   nghttp2_session_mem_recv2(grpc->session, bytes, size) == size &&
                                   nghttp2_session_want_read(grpc->session));
}

void grpc_close(struct grpc *grpc) {
    nghttp2_session_del(grpc->session);
    grpc->session = NULL;
    descriptor_close(&grpc->socket);
}
