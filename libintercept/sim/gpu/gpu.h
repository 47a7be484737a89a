/* One process's connection to a simulated GPU. There is no daemon: whoever takes the lock first
 * brings the model up to the present. */
#pragma once

#include "gpu/state.h"

#define DEVICE_NAME "Simulated GPU"

enum { UUID_TEXT_BYTES = sizeof "GPU-00000000-0000-0000-0000-000000000000" };

struct gpu {
    struct state *state;
    int fd;
};

enum opening { OPENED, NOT_MADE_YET, UNUSABLE };

/* These two say on standard error why a file is unusable. */
enum opening gpu_open_or_make(struct gpu *gpu, const char *path);
enum opening gpu_open(struct gpu *gpu, const char *path);
void gpu_close(struct gpu *gpu);

struct state *gpu_lock(const struct gpu *gpu);
void gpu_unlock(const struct gpu *gpu);

void gpu_uuid_text(const struct device *device, char text[UUID_TEXT_BYTES]);
