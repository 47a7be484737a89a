#include "cuda/ranges.h"

#include <stdlib.h>
#include <string.h>

static CUdeviceptr end_of(const struct range *range) {
    return range->start + range->size_bytes;
}

static size_t first_ending_after(const struct ranges *ranges, CUdeviceptr address) {
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (end_of(&ranges->sorted[middle]) > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool ranges_overlap(const struct ranges *ranges, CUdeviceptr start, size_t size_bytes) {
    size_t index = first_ending_after(ranges, start);
    return index < ranges->count && ranges->sorted[index].start < start + size_bytes;
}

struct range *ranges_containing(const struct ranges *ranges, CUdeviceptr address) {
    return ranges_overlap(ranges, address, 1) ? &ranges->sorted[first_ending_after(ranges, address)]
                                              : NULL;
}

CUresult ranges_insert(struct ranges *ranges, struct range range) {
    if (ranges->count == ranges->capacity) {
        size_t capacity = 2 * ranges->capacity + 16;
        struct range *sorted = realloc(ranges->sorted, capacity * sizeof *sorted);
        if (!sorted)
            return CUDA_ERROR_OUT_OF_MEMORY;
        ranges->sorted = sorted;
        ranges->capacity = capacity;
    }
    size_t index = first_ending_after(ranges, range.start);
    memmove(ranges->sorted + index + 1, ranges->sorted + index,
            (ranges->count++ - index) * sizeof range);
    ranges->sorted[index] = range;
    return CUDA_SUCCESS;
}

void ranges_remove(struct ranges *ranges, struct range *range) {
    size_t following = --ranges->count - (size_t)(range - ranges->sorted);
    ranges->last_removed = range->start;
    memmove(range, range + 1, following * sizeof *range);
}

CUresult ranges_place(struct ranges *ranges, size_t size_bytes, size_t alignment, void *value,
                      CUdeviceptr *start) {
    if (size_bytes > ranges->ceiling || alignment > ranges->ceiling)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUdeviceptr address = round_up(ranges->last_removed, alignment);
    if (!address || ranges_overlap(ranges, address, size_bytes))
        address = round_up(
            ranges->count ? end_of(&ranges->sorted[ranges->count - 1]) : ranges->floor, alignment);
    if (address + size_bytes > ranges->ceiling)
        return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(ranges_insert(ranges, (struct range){address, size_bytes, value}));
    *start = address;
    return CUDA_SUCCESS;
}
