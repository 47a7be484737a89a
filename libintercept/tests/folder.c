#include "folder.h"

#include "monitor/wire.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

const char *folder_path(const char *name) {
    static _Thread_local char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("ALNAIR_TENANT_DIR"), name);
    return path;
}

static void write_file(const char *name, const void *bytes, size_t size_bytes) {
    int file = creat(folder_path(name), 0666);
    COMPARE(write(file, bytes, size_bytes), ==, size_bytes);
    OK(close(file));
}

const char *gpu_uuid(int device) {
    static char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    nvmlDevice_t handle;
    OK(nvmlInit_v2());
    OK(nvmlDeviceGetHandleByIndex_v2(device, &handle));
    OK(nvmlDeviceGetUUID(handle, uuid, sizeof uuid));
    return uuid;
}

void folder_grant(int percent, int gpu_count) {
    uint8_t grant[512];
    struct writer writer = {grant, grant + sizeof grant, false};
    put_string(&writer, 1, "key");
    put_number(&writer, 2, percent * WHOLE_PPM / 100);
    for (int device = 0; device < gpu_count; device++) {
        put_string(&writer, 3, gpu_uuid(device));
        put_numbers(&writer, 4, &(uint64_t){CAP_BYTES}, 1);
    }
    write_file("grant", grant, writer.next - grant);
    OK(mkdir(folder_path("shared"), 0777));
    write_file("shared/page", (uint32_t[]){PAGE_MAGIC, PAGE_VERSION}, 2 * sizeof(uint32_t));
    write_file("shared/locks", "", 0);
}

struct page_gpu page_counts(int gpu) {
    struct page_gpu counts = {0};
    int file = open(folder_path("shared/page"), O_RDONLY);
    COMPARE(pread(file, &counts, sizeof counts, offsetof(struct page, gpus[gpu])), >=, 0);
    OK(close(file));
    return counts;
}

/* A tick refills the bucket before it publishes anything, so it is the next refill that shows it
 * to be over. */
void page_await_tick(int gpu) {
    for (int refills = 0; refills < 2; refills++) {
        uint64_t before_ns = page_counts(gpu).bucket.refilled_at_ns;
        WAIT_FOR(page_counts(gpu).bucket.refilled_at_ns != before_ns);
    }
}
