/* The device's own account, for tests and benchmarks; alnair/simulator.py wraps it.
 *
 * It is a library apart, so that reading the account never loads a stand-in for NVIDIA's. */
#include "gpu/gpu.h"
#include "gpu/processes.h"

struct simgpu_account {
    uint64_t busy_ns[MAX_DEVICES];
    struct calls calls;
    uint64_t faults;
};

/* Reads the account of process `pid`, or of all if it is negative. A GPU that nobody has used yet
 * reads as zeros. Returns false if the file is unusable. */
__attribute__((visibility("default"))) bool simgpu_read_account(const char *path, int64_t pid,
                                                                struct simgpu_account *account);

static void add_process(struct simgpu_account *account, const struct process *process) {
    for (int device = 0; device < MAX_DEVICES; device++)
        account->busy_ns[device] += process->usage[device].busy_ns;
    account->calls.launches += process->calls.launches;
    account->calls.event_records += process->calls.event_records;
}

bool simgpu_read_account(const char *path, int64_t pid, struct simgpu_account *account) {
    *account = (struct simgpu_account){0};
    struct gpu gpu;
    enum opening opening = gpu_open(&gpu, path);
    if (opening != OPENED)
        return opening == NOT_MADE_YET;

    const struct state *state = gpu_lock(&gpu);
    account->faults = state->faults;
    if (pid < 0) {
        account->calls = state->calls;
        for (int device = 0; device < MAX_DEVICES; device++)
            account->busy_ns[device] = state->devices[device].usage.busy_ns;
    } else {
        for (size_t i = 0; i < processes_recorded(state); i++)
            if (state->processes[i].pid == (uint64_t)pid)
                add_process(account, &state->processes[i]);
    }
    gpu_unlock(&gpu);
    gpu_close(&gpu);
    return true;
}
