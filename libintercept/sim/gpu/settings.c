#include "gpu/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpu/clock.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

struct variable {
    const char *name;
    uint64_t *value;
    uint64_t usual, least, most;
};

static bool read_variable(const struct variable *variable) {
    const char *text = getenv(variable->name);
    if (!text || !*text) {
        *variable->value = variable->usual;
        return true;
    }
    char *end;
    *variable->value = strtoull(text, &end, 10);
    if (!*end && *variable->value >= variable->least && *variable->value <= variable->most)
        return true;
    fprintf(stderr,
            "simulated GPU: %s is '%s'; give a whole number from %" PRIu64 " to %" PRIu64 "\n",
            variable->name, text, variable->least, variable->most);
    return false;
}

bool settings_read(struct settings *settings) {
    const struct variable variables[] = {
        {"SIMGPU_DEVICES", &settings->devices, 1, 1, MAX_DEVICES},
        {"SIMGPU_MEMORY_BYTES", &settings->memory_bytes, 16 * GIB, 1, 4096 * GIB},
        {"SIMGPU_CONTEXT_BYTES", &settings->context_bytes, 400 * MIB, 0, 4096 * GIB},
        {"SIMGPU_SLICE_NS", &settings->slice_ns, 2 * MILLISECOND_NS, 1000, 60 * SECOND_NS},
        {"SIMGPU_SWITCH_NS", &settings->switch_ns, 20 * MICROSECOND_NS, 0, SECOND_NS},
        {"SIMGPU_CALL_NS", &settings->call_ns, 2 * MICROSECOND_NS, 0, SECOND_NS},
        {"SIMGPU_EVENT_NS", &settings->event_ns, 500, 0, SECOND_NS},
        {"SIMGPU_WINDOW_NS", &settings->window_ns, SECOND_NS / 6, MILLISECOND_NS, 3600 * SECOND_NS},
        {"SIMGPU_PROCESS_FIGURES", &settings->process_figures, 1, 0, 1},
        {"SIMGPU_PID_OFFSET", &settings->pid_offset, 0, 0, 1 << 30},
        {"SIMGPU_MIG", &settings->mig, 0, 0, 1},
    };
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        if (!read_variable(&variables[i]))
            return false;
    return true;
}
