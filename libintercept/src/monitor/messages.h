/* The messages of protos/alnair/scheduler/v1/refill.proto, which says what each field means.
 * A decoder accepts only values that the rest of the library can compute with safely. */
#pragma once

#include "tenant/page.h"

#include <stddef.h>

#define UUID_SIZE 48
#define KEY_SIZE 65
#define MAX_TICKS 16
#define MAX_REPORT_BYTES 2048
#define MAX_MEMORY_BYTES (UINT64_C(1) << 50)
#define MIN_RATE_PPM 100
#define MAX_RATE_PPM (64 * WHOLE_PPM)

struct grant {
    char key[KEY_SIZE];
    int64_t guarantee_ppm;
    int gpu_count;
    char gpu_uuids[MAX_GPUS][UUID_SIZE];
    int64_t memory_cap_bytes[MAX_GPUS];
};

/* ExchangeRequest. */
struct report {
    const char *key;
    int gpu, slot;
    bool busy, hungry;
    int tick_count;
    struct {
        uint64_t time_ns[MAX_TICKS], launches[MAX_TICKS], memory_bytes[MAX_TICKS];
        uint64_t throttled_ns[MAX_TICKS];
        int64_t tokens_ns[MAX_TICKS], finished_ns[MAX_TICKS];
    } ticks;
    uint64_t doubtful_ns, context_bytes, memory_epoch;
    uint64_t tenant_launches, tenant_throttled_ns, tenant_refusals;
    int64_t tenant_finished_ns;
};

/* ExchangeResponse. */
struct reply {
    uint64_t gpu, guarantee_ppm, share_ppm, refill_ppm, fallback_ppm, queue_ns, contended;
    uint64_t memory_cap_bytes, context_bytes, memory_epoch;
};

bool grant_decode(const uint8_t *bytes, size_t size, struct grant *grant);
bool reply_decode(const uint8_t *bytes, size_t size, struct reply *reply);

/* Returns the size written. */
size_t report_encode(const struct report *report, uint8_t bytes[static MAX_REPORT_BYTES]);
