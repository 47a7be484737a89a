/* What kind of GPU to simulate. The process that makes the state file decides for all. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_DEVICES = 8 };

struct settings {
    uint64_t devices;
    uint64_t memory_bytes;
    uint64_t context_bytes;
    uint64_t slice_ns;
    uint64_t switch_ns;
    uint64_t call_ns;
    uint64_t event_ns;
    uint64_t window_ns;
    uint64_t process_figures;
    uint64_t pid_offset;
    uint64_t mig;
};

/* Reads the SIMGPU_* variables. On a bad value, says so on standard error and returns false. */
bool settings_read(struct settings *settings);
