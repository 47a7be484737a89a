/* The host's monotonic clock, which is also the simulated device's. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND_NS UINT64_C(1000)
#define MILLISECOND_NS UINT64_C(1000000)
#define SECOND_NS UINT64_C(1000000000)

static inline uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}
static inline uint64_t greater(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline struct timespec to_timespec(uint64_t time_ns) {
    return (struct timespec){(time_t)(time_ns / SECOND_NS), (long)(time_ns % SECOND_NS)};
}

static inline uint64_t clock_read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

static inline uint64_t now_ns(void) {
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline void spin_until(uint64_t deadline_ns) {
    while (now_ns() < deadline_ns) {
    }
}

/* A signal ends the sleep early; callers look again at what they are waiting for. */
static inline void sleep_until(uint64_t deadline_ns) {
    struct timespec deadline = to_timespec(deadline_ns);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
}
