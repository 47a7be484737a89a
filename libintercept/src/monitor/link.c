#include "monitor/link.h"

#include "monitor/grpc.h"

#include <poll.h>

#define METHOD "/alnair.scheduler.v1.RefillService/Exchange"
#define LEASE_NS SECOND          /* terms that are not renewed for this long lapse */
#define GIVE_UP_NS (10 * SECOND) /* a connection that is silent for this long is made anew */
#define MAX_BACKOFF_NS (500 * MS)
#define NOTICEABLE_PPM 50000

static struct link {
    struct tenant *tenant;
    struct grpc grpc;
    int64_t heard_at_ns, retry_at_ns, backoff_ns;
} link;

void terms_fall_back(struct terms *terms) {
    POKE(terms->share_ppm, PEEK(terms->guarantee_ppm));
    POKE(terms->refill_ppm, PEEK(terms->fallback_ppm));
    POKE(terms->queue_ns, BUCKET_CAPACITY_NS);
}

static void apply(struct gpu *gpu, const struct reply *reply) {
    struct terms *terms = &gpu->terms;
    bool gives_way = (int64_t)reply->share_ppm < PEEK(terms->share_ppm) - NOTICEABLE_PPM &&
                     purse_was_held(&gpu->purse, SECOND);
    POKE(terms->guarantee_ppm, reply->guarantee_ppm);
    POKE(terms->share_ppm, reply->share_ppm);
    POKE(terms->refill_ppm, reply->refill_ppm);
    POKE(terms->fallback_ppm, reply->fallback_ppm);
    POKE(terms->queue_ns, reply->queue_ns);
    POKE(terms->contended, reply->contended != 0);
    POKE(terms->memory_cap_bytes, reply->memory_cap_bytes);
    if (gives_way) /* tokens saved while borrowing would keep the owner waiting */
        bucket_empty(&gpu_shared(gpu)->bucket);
    if (reply->memory_epoch) {
        pthread_mutex_lock(&gpu->tenant->lock);
        ledger_measure_contexts(gpu, reply->memory_epoch, reply->context_bytes);
        pthread_mutex_unlock(&gpu->tenant->lock);
    }
}

static void on_message(const uint8_t *bytes, size_t size) {
    struct reply reply;
    if (!reply_decode(bytes, size, &reply) || (int)reply.gpu >= link.tenant->grant.gpu_count)
        return;
    link.heard_at_ns = now_ns();
    link.backoff_ns = 0;
    apply(&link.tenant->gpus[reply.gpu], &reply);
}

bool link_maintain(struct tenant *tenant) {
    int64_t at_ns = now_ns();
    if (at_ns - link.heard_at_ns > GIVE_UP_NS && link.grpc.session)
        grpc_close(&link.grpc);
    if (at_ns - link.heard_at_ns > LEASE_NS || !link.grpc.session)
        FOR_EACH_GPU_IN_USE (gpu, tenant)
            terms_fall_back(&gpu->terms);
    if (link.grpc.session || at_ns < link.retry_at_ns)
        return false;
    link.backoff_ns = clamp(2 * link.backoff_ns, 20 * MS, MAX_BACKOFF_NS);
    link.retry_at_ns = at_ns + link.backoff_ns;
    link.heard_at_ns = at_ns;
    link.tenant = tenant;
    link.grpc.on_message = on_message;
    return grpc_open(&link.grpc, grpc_dial(tenant->folder, "socket"), METHOD);
}

void link_send(const struct report *report) {
    uint8_t bytes[MAX_REPORT_BYTES];
    grpc_send(&link.grpc, bytes, report_encode(report, bytes));
}

void link_wait(int64_t deadline_ns) {
    for (int64_t left_ns; grpc_flush(&link.grpc), (left_ns = deadline_ns - now_ns()) > 0;) {
        struct pollfd socket = {link.grpc.session ? link.grpc.socket.number : -1, POLLIN, 0};
        struct timespec timeout = {left_ns / SECOND, left_ns % SECOND};
        if (ppoll(&socket, 1, &timeout, NULL) > 0)
            grpc_receive(&link.grpc);
    }
}

void link_forget(void) {
    if (link.tenant) {
        descriptor_close(&link.grpc.socket);
        link = (struct link){0};
    }
}
