#include "compute/timing.h"

#include "compute/capture.h"
#include "compute/collectives.h"
#include "tenant/contexts.h"

#include <stdlib.h>

#define MAX_PAIRS 1024
#define MAX_STREAMS_WAITING 16
#define MAX_UNTIMED_NS (40 * MS) /* so that a kernel that has grown is soon noticed */
#define MAX_MEASURED_MS 600e3f
/* A price that rests on few timings may be far too low, so such launches take extra room in the
 * queue: only a few are in flight at first, and more with each timing. */
#define BLIND_NS (BUCKET_CAPACITY_NS / 3)
#define TRUSTED_TIMINGS 8
#define AHEAD_NS MS
/* Longer than this in our own calls, the thread was probably descheduled. */
#define PROMPT_NS (100 * US)

static bool can_time(CUresult result) {
    static atomic_bool has_complained;
    if (result == CUDA_ERROR_NOT_SUPPORTED && !atomic_exchange(&has_complained, true))
        complain("this driver cannot time kernels, so the share of GPU time does not hold");
    return result == CUDA_SUCCESS;
}

static void keep_spare(struct timing *timing, struct pair *pair) {
    pair->next = timing->spare;
    timing->spare = pair;
}

static struct pair *take_pair(struct timing *timing, CUcontext context) {
    for (struct pair **link = &timing->spare, *pair; (pair = *link); link = &pair->next)
        if (pair->context == context) {
            *link = pair->next;
            return pair;
        }
    struct pair *pair = timing->pair_count < MAX_PAIRS ? calloc(1, sizeof *pair) : NULL;
    if (!pair || !can_time(CALL(cuEventCreate, &pair->start, CU_EVENT_DEFAULT)) ||
        !SUCCEEDS(cuEventCreate, &pair->end, CU_EVENT_DEFAULT)) {
        free(pair);
        return NULL;
    }
    timing->pair_count++;
    pair->context = context;
    return pair;
}

static void drop_pair(struct timing *timing, struct pair *pair) {
    timing->pair_count--;
    free(pair);
}

static int64_t overrun_ns(const struct pair *pair) {
    return most(0, pair->has_run_ns - pair->batch.charged_ns / pair->batch.launches);
}

/* A launch that is still running is billed as it goes. Else a process could escape by ending
 * without a last word, and the scheduler would see a long kernel's use before its charge. */
static void bill_running(struct gpu *gpu, struct pair *pair) {
    if (!pair->seen_running_at_ns) {
        pair->seen_running_at_ns = SUCCEEDS(cuEventQuery, pair->start) ? now_ns() : 0;
        return;
    }
    int64_t billed_ns = overrun_ns(pair), before_ns = pair->has_run_ns;
    pair->has_run_ns = now_ns() - pair->seen_running_at_ns;
    purse_settle(gpu, overrun_ns(pair) - billed_ns);
    ADD(gpu->timing.finished_ns, pair->has_run_ns - before_ns);
}

static void retire(struct gpu *gpu, const struct pair *pair, int64_t owed_ns) {
    purse_settle(gpu, owed_ns - overrun_ns(pair));
    ADD(gpu->timing.in_flight_ns, -pair->covers_ns - pair->blind_ns);
    ADD(gpu->timing.finished_ns, pair->covers_ns + owed_ns - pair->has_run_ns);
    POKE(gpu->timing.patience_ns, 0);
}

/* Learns from a finished pair, and returns what its batch owes. */
static int64_t settle(struct gpu *gpu, const struct pair *pair) {
    float elapsed_ms;
    struct kind *kind = costs_find(&gpu->costs, pair->key);
    bool is_measured = SUCCEEDS(cuEventElapsedTime, &elapsed_ms, pair->start, pair->end) ||
                       can_time(CALL(cuEventElapsedTime_v2, &elapsed_ms, pair->start, pair->end));
    if (!kind || !is_measured || !(elapsed_ms >= 0 && elapsed_ms < MAX_MEASURED_MS))
        return 0;
    int64_t elapsed_ns = (int64_t)((double)elapsed_ms * MS);
    int64_t measured_ns = most(elapsed_ns - pair->idle_ns, least(elapsed_ns, US));
    if (measured_ns < pair->blur_ns) /* it was over before the second event came: who knows when */
        measured_ns /= 2;
    struct settlement settlement =
        kind_settle(kind, pair->batch, measured_ns, PEEK(gpu->terms.contended), now_ns());
    ADD(gpu->timing.doubtful_ns, settlement.doubtful_ns);
    if (pair->function_key != pair->key) {
        struct kind *function = costs_find(&gpu->costs, pair->function_key);
        kind_learn(function ? function : costs_add(&gpu->costs, pair->function_key), measured_ns);
    }
    return settlement.owed_ns;
}

/* A stream finishes its work in order, so its first unfinished pair answers for the rest. */
struct waiting_streams {
    int count;
    CUstream streams[MAX_STREAMS_WAITING];
};

static bool is_waiting(const struct waiting_streams *waiting, CUstream stream) {
    for (int i = 0; i < waiting->count; i++)
        if (waiting->streams[i] == stream)
            return true;
    return waiting->count == MAX_STREAMS_WAITING;
}

static void read_pending(struct gpu *gpu, bool is_monitor) {
    struct timing *timing = &gpu->timing;
    struct waiting_streams waiting = {0};
    CUcontext borrowed = NULL;
    timing->last_pending = NULL;
    for (struct pair **link = &timing->pending, *pair; (pair = *link);) {
        CUresult state = CUDA_ERROR_NOT_READY;
        if (!is_waiting(&waiting, pair->stream)) {
            if (is_monitor && borrowed != pair->context)
                CALL(cuCtxSetCurrent, borrowed = pair->context);
            if ((state = CALL(cuEventQuery, pair->end)) == CUDA_ERROR_NOT_READY) {
                waiting.streams[waiting.count++] = pair->stream;
                if (is_monitor)
                    bill_running(gpu, pair);
            }
        }
        if (state == CUDA_ERROR_NOT_READY) {
            timing->last_pending = pair;
            link = &pair->next;
            continue;
        }
        *link = pair->next;
        retire(gpu, pair, state == CUDA_SUCCESS && !pair->is_spoilt ? settle(gpu, pair) : 0);
        keep_spare(timing, pair);
    }
    if (borrowed)
        CALL(cuCtxSetCurrent, NULL);
}

static void read_locked(struct gpu *gpu, bool is_monitor) {
    struct relaxation relaxation;
    if (gpu->timing.pending && capture_relax(&relaxation)) {
        read_pending(gpu, is_monitor);
        capture_restore(&relaxation);
    }
}

/* Returns what was launched since the last pair, and counts it as covered from now on. */
static int64_t cover(struct gpu *gpu) {
    int64_t before_ns = gpu->timing.covered_ns;
    gpu->timing.covered_ns = PEEK(gpu->purse.launched_ns);
    return gpu->timing.covered_ns - before_ns;
}

void timing_read(struct gpu *gpu, bool is_monitor) {
    pthread_mutex_lock(&gpu->timing.lock);
    read_locked(gpu, is_monitor);
    if (!gpu->timing.pending) /* what follows the last pair is too little to wait for */
        ADD(gpu->timing.finished_ns, cover(gpu));
    if (now_ns() - gpu->timing.timed_at_ns > MAX_UNTIMED_NS)
        POKE(gpu->timing.is_due, true);
    pthread_mutex_unlock(&gpu->timing.lock);
}

/* A new shape starts from its function's mean. `timings` is how many the price rests on. */
static struct kind *find_or_add(struct gpu *gpu, const void *function, uint64_t shape,
                                int64_t *timings) {
    struct kind *kind = costs_find(&gpu->costs, costs_key(function, shape));
    if (kind) {
        *timings = kind->timings;
        return kind;
    }
    struct kind *whole = costs_find(&gpu->costs, costs_key(function, 0));
    int64_t mean_ns = whole ? whole->mean_ns : 0;
    *timings = whole ? whole->timings : 0;
    kind = costs_add(&gpu->costs, costs_key(function, shape));
    kind->mean_ns = mean_ns;
    POKE(kind->never_waits, shape && is_collective((CUfunction)function));
    return kind;
}

/* Whether it is being throttled, or is well ahead of the GPU. */
static bool caller_has_time(struct gpu *gpu) {
    return gpu->timing.is_ahead ||
           gpu->timing.timed_at_ns - (int64_t)PEEK(gpu->purse.throttled_until_ns) < SECOND;
}

void timing_begin(struct launch *launch, const void *function, uint64_t shape, CUstream stream) {
    struct gpu *gpu = launch->gpu;
    struct timing *timing = &gpu->timing;
    int64_t timings;
    pthread_mutex_lock(&timing->lock);
    POKE(timing->is_due, false);
    struct kind *kind = find_or_add(gpu, function, shape, &timings);
    timing->timed_at_ns = now_ns();
    struct batch batch = kind_begin_timing(kind, caller_has_time(gpu), timing->timed_at_ns);
    launch->cost_ns = PEEK(kind->price_ns);
    purse_pay(&gpu->purse, launch->cost_ns, 1);
    struct pair *pair = take_pair(timing, current.handle);
    if (pair && !SUCCEEDS(cuEventRecord, pair->start, stream)) {
        keep_spare(timing, pair);
    } else if (pair) {
        pair->began_at_ns = now_ns();
        pair->stream = stream;
        pair->key = PEEK(kind->key);
        pair->function_key = costs_key(function, 0);
        pair->batch = batch;
        pair->seen_running_at_ns = pair->has_run_ns = 0;
        pair->blind_ns = timings < TRUSTED_TIMINGS ? BLIND_NS / (1 + timings * timings) : 0;
        pair->generation = timing->generation;
        launch->pair = pair;
    }
    pthread_mutex_unlock(&timing->lock);
}

/* On an idle stream the first event fires at once, and the pair then includes our time on the
 * host. That is taken off. After a slow call what is left is too rough to bill a batch by. */
static void allow_for_host(struct timing *timing, struct pair *pair, int64_t launched_at_ns) {
    struct relaxation relaxation;
    bool was_idle = false;
    if (capture_relax(&relaxation)) {
        was_idle = SUCCEEDS(cuEventQuery, pair->start);
        capture_restore(&relaxation);
    }
    int64_t host_ns = now_ns() - pair->began_at_ns;
    int64_t each_ns = pair->batch.charged_ns / pair->batch.launches;
    /* Never twice in a row, or a launch that is always slow would never be learnt. */
    bool was_slow = was_idle && host_ns > most(PROMPT_NS, each_ns / 4) && !timing->last_was_slow;
    timing->last_was_slow = was_slow;
    pair->blur_ns =
        was_idle ? least(pair->began_at_ns + host_ns - launched_at_ns + US, 10 * US) : 0;
    pair->is_spoilt = was_slow && pair->batch.launches > 1;
    pair->idle_ns = was_slow   ? host_ns
                    : was_idle ? least(launched_at_ns - pair->began_at_ns, PROMPT_NS)
                               : 0;
}

static void enqueue(struct gpu *gpu, struct pair *pair) {
    struct timing *timing = &gpu->timing;
    timing->is_ahead = PEEK(timing->in_flight_ns) > AHEAD_NS;
    pair->covers_ns = cover(gpu);
    ADD(timing->in_flight_ns, pair->covers_ns + pair->blind_ns);
    pair->next = NULL;
    *(timing->pending ? &timing->last_pending->next : &timing->pending) = pair;
    timing->last_pending = pair;
}

void timing_end(struct launch *launch, bool has_launched) {
    struct timing *timing = &launch->gpu->timing;
    struct pair *pair = launch->pair;
    int64_t launched_at_ns = now_ns();
    pthread_mutex_lock(&timing->lock);
    if (pair->generation != timing->generation) {
        drop_pair(timing, pair);
    } else if (has_launched && SUCCEEDS(cuEventRecord, pair->end, pair->stream)) {
        allow_for_host(timing, pair, launched_at_ns);
        read_locked(launch->gpu, false); /* only now, with the GPU at work */
        enqueue(launch->gpu, pair);
    } else {
        keep_spare(timing, pair);
    }
    pthread_mutex_unlock(&timing->lock);
}

void timing_forget(struct gpu *gpu, uint64_t key) {
    pthread_mutex_lock(&gpu->timing.lock);
    read_locked(gpu, false);
    struct kind *kind = costs_find(&gpu->costs, key);
    if (kind) {
        POKE(kind->key, 0);
        kind->timed_at_ns = 0;
    }
    pthread_mutex_unlock(&gpu->timing.lock);
}

void timing_pause(struct gpu *gpu) {
    pthread_mutex_lock(&gpu->timing.lock);
    read_locked(gpu, false);
}

static struct pair *drop_pairs_of(struct gpu *gpu, struct pair **link, CUcontext context) {
    struct timing *timing = &gpu->timing;
    struct pair *last = NULL;
    bool are_pending = link == &timing->pending;
    for (struct pair *pair; (pair = *link);) {
        if (pair->context != context) {
            last = pair;
            link = &pair->next;
            continue;
        }
        *link = pair->next;
        if (are_pending)
            retire(gpu, pair, overrun_ns(pair));
        drop_pair(timing, pair);
    }
    return last;
}

void timing_resume(struct gpu *gpu, CUcontext ended) {
    struct timing *timing = &gpu->timing;
    if (ended) {
        timing->generation++;
        drop_pairs_of(gpu, &timing->spare, ended);
        timing->last_pending = drop_pairs_of(gpu, &timing->pending, ended);
    }
    pthread_mutex_unlock(&timing->lock);
}
