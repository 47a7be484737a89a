/* A test case: a process of its own, with a fresh simulated GPU and an empty tenant folder. It also
 * fails if it, or any child, gave the driver a destroyed handle. */
#pragma once

#include "check.h"

#include <pthread.h>
#include <sys/types.h>

/* CMakeLists.txt finds cases by this word at the start of a line. */
#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void) {                               \
        case_register(#name, name);                                                                \
    }                                                                                              \
    static void name(void)

void case_register(const char *name, void (*body)(void));

/* Starts the case again on a driver that lacks these comma-separated functions. */
void case_hide_functions(const char *names);

/* Runs `body` in a child, which ends with the case. Only one made before cuInit can use CUDA. */
pid_t child_start(void (*body)(void));
void child_await_success(pid_t child);
void child_kill(pid_t child);

/* Zeroed memory that children made afterwards share. */
void *shared_with_children(size_t size_bytes);

pthread_t thread_start(void *(*body)(void *), void *argument);

/* The same sequence in every run. */
static inline int64_t random_below(int64_t limit) {
    static uint64_t draws;
    return scramble(scramble(++draws)) % limit;
}
