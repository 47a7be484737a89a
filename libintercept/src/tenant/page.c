#include "tenant/page.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static bool map(struct page_file *file) {
    if (!descriptor_open(&file->descriptor, file->folder, "shared/page", O_RDWR))
        return false;
    void *memory = mmap(file->shared, sizeof(struct page), PROT_READ | PROT_WRITE,
                        MAP_SHARED | (file->shared ? MAP_FIXED : 0), file->descriptor.number, 0);
    if (memory == MAP_FAILED) {
        descriptor_close(&file->descriptor);
        return false;
    }
    file->shared = memory;
    return true;
}

/* Touching a mapping past its file's end, or a hole on a full disk, raises SIGBUS. */
static bool is_whole(struct page_file *file) {
    if (!descriptor_check(&file->descriptor) && !map(file))
        return false;
    return file->descriptor.size_bytes >= (off_t)sizeof(struct page) ||
           posix_fallocate(file->descriptor.number, 0, sizeof(struct page)) == 0;
}

/* Each process writes its memory back within a tick, and the bucket starts full. */
static void wipe(struct page *page) {
    for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
        struct page_gpu *counts = &page->gpus[gpu];
        counts->bucket.spent_ns = counts->bucket.granted_ns = counts->bucket.refilled_at_ns = 0;
        counts->launches = counts->refusals = counts->finished_ns = 0;
        counts->throttled_ns = counts->throttled_until_ns = 0;
        for (int slot = 0; slot < MAX_SLOTS; slot++)
            POKE(page->memory_bytes[slot][gpu], 0);
    }
    page->slots_used = 0;
    page->version = PAGE_VERSION;
    page->magic = PAGE_MAGIC;
}

struct page *page_get(struct page_file *file) {
    pthread_mutex_lock(&file->lock);
    struct page *page = is_whole(file) ? file->shared : NULL;
    if (page && page->magic != PAGE_MAGIC)
        wipe(page);
    if (!page || page->version != PAGE_VERSION)
        page = &file->own;
    pthread_mutex_unlock(&file->lock);
    return page;
}

bool page_open(struct page_file *file, const char *folder) {
    pthread_mutex_init(&file->lock, NULL);
    file->folder = folder;
    return page_get(file) != &file->own;
}
