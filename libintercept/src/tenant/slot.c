#include "tenant/slot.h"

#include <fcntl.h>

static bool has_locks(struct slot *slot) {
    return descriptor_check(&slot->locks) ||
           descriptor_open(&slot->locks, slot->folder, "shared/locks", O_RDWR);
}

static bool set_lock(struct slot *slot, int index, short type) {
    struct flock byte = {.l_type = type, .l_whence = SEEK_SET, .l_start = index, .l_len = 1};
    return fcntl(slot->locks.number, F_SETLK, &byte) == 0;
}

static void clear(struct page *page, int index) {
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        page->memory_bytes[index][gpu] = 0;
}

static bool holds_memory(struct page *page, int index) {
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        if (page->memory_bytes[index][gpu])
            return true;
    return false;
}

static int claim(struct slot *slot, struct page *page) {
    for (int index = 0; index < MAX_SLOTS; index++)
        if (set_lock(slot, index, F_WRLCK)) {
            clear(page, index);
            return index;
        }
    return NO_SLOT;
}

void slot_hold(struct slot *slot, struct page *page) {
    if (has_locks(slot) && (slot->index == NO_SLOT || !set_lock(slot, slot->index, F_WRLCK)))
        slot->index = claim(slot, page);
    uint32_t used = page->slots_used, needed = (uint32_t)(slot->index + 1);
    while (used < needed && !atomic_compare_exchange_weak(&page->slots_used, &used, needed))
        ;
}

void slot_reap_others(struct slot *slot, struct page *page) {
    int used = has_locks(slot) ? least(page->slots_used, MAX_SLOTS) : 0;
    for (int index = 0; index < used; index++)
        if (index != slot->index && holds_memory(page, index) && set_lock(slot, index, F_WRLCK)) {
            clear(page, index);
            set_lock(slot, index, F_UNLCK);
        }
}
