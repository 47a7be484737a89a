/* What every driver function starts from: this process's connection to the GPU, and its locks.
 *
 * One mutex guards all of the process's objects. The GPU's shared lock is taken after it, and only
 * by calls that need the device. Neither is held while a call sleeps or spins. */
#pragma once

/* Declares every version of every function under its own name, so the compiler checks them all. */
#define __CUDA_API_VERSION_INTERNAL
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "gpu/gpu.h"
#include "gpu/queue.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult failure = (call);                                                                 \
        if (failure != CUDA_SUCCESS)                                                               \
            return failure;                                                                        \
    } while (0)

#define REQUIRE(condition) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

/* The host time that a call takes. */
enum cost { COST_NONE, COST_QUERY, COST_SUBMIT };

/* Opens a driver function. The locks are dropped when the function returns, however it does. */
#define ENTER_AT_COST(cost)                                                                        \
    TRY(driver_check(__func__));                                                                   \
    __attribute__((cleanup(driver_leave))) CUresult entry = driver_enter(cost);                    \
    TRY(entry)
#define ENTER() ENTER_AT_COST(COST_NONE)

/* Fails unless cuInit has succeeded and the function is on offer. Takes no lock. */
CUresult driver_check(const char *function);
bool driver_hides(const char *function);
CUresult driver_enter(enum cost cost);
void driver_leave(const CUresult *entry);

/* The shared state: up to date, and locked until the call returns or waits. */
struct state *driver_gpu(void);
struct process *driver_process(void);
const struct settings *driver_settings(void);

/* Tells threads apart; unlike a pthread_t, it is never reused. */
uint64_t driver_thread(void);

/* These two drop the locks, so objects that were looked up before them may be gone afterwards. */
CUresult driver_nap(uint64_t length_ns);
CUresult driver_await(struct awaited awaited);
