/* Sets of address ranges that do not overlap. */
#pragma once

#include "cuda/driver.h"

struct range {
    CUdeviceptr start;
    size_t size_bytes;
    void *value;
};

struct ranges {
    CUdeviceptr floor, ceiling; /* where ranges_place puts them */
    CUdeviceptr last_removed;
    struct range *sorted;
    size_t count, capacity;
};

/* Pointers to ranges last until the set next changes. */
struct range *ranges_containing(const struct ranges *ranges, CUdeviceptr address);
bool ranges_overlap(const struct ranges *ranges, CUdeviceptr start, size_t size_bytes);

CUresult ranges_insert(struct ranges *ranges, struct range range);
void ranges_remove(struct ranges *ranges, struct range *range);

/* Inserts a range where there is room. Like the real driver, it soon reuses a freed address. */
CUresult ranges_place(struct ranges *ranges, size_t size_bytes, size_t alignment, void *value,
                      CUdeviceptr *start);

static inline uint64_t round_up(uint64_t value, uint64_t step) {
    return (value + step - 1) / step * step;
}
