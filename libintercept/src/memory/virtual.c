/* Virtual memory management, as in PyTorch's expandable segments. A handle's memory lives until
 * its last release and its last unmapping. An imported handle was never added, so never counts. */
#include "memory/holdings.h"
#include "tenant/contexts.h"

#include <stdlib.h>

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size_bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    struct gpu *gpu = NULL;
    if (properties && !may_locate(&properties->location, &gpu))
        return CUDA_ERROR_NOT_PERMITTED;
    struct block *block;
    if (!block_reserve(&block, gpu, size_bytes, NULL))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = CALL(cuMemCreate, handle, size_bytes, properties, flags);
    return holdings_add(result, named(HANDLE, result == CUDA_SUCCESS ? *handle : 0), block);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    struct holding taken = holdings_take(named(HANDLE, handle));
    return holdings_settle(CALL(cuMemRelease, handle), taken);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
    struct block *block = holdings_share(named(MAPPING, (uintptr_t)address));
    CUresult result = CALL(cuMemRetainAllocationHandle, handle, address);
    return holdings_add(result, named(HANDLE, result == CUDA_SUCCESS ? *handle : 0), block);
}

CUresult cuMemMap(CUdeviceptr address, size_t size_bytes, size_t offset_bytes,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    struct block *block = holdings_share(named(HANDLE, handle));
    CUresult result = CALL(cuMemMap, address, size_bytes, offset_bytes, handle, flags);
    return holdings_add(result, (struct name){MAPPING, address, size_bytes}, block);
}

/* One call may unmap many mappings. */
CUresult cuMemUnmap(CUdeviceptr address, size_t size_bytes) {
    struct name range = {MAPPING, address, size_bytes};
    struct unmapped {
        struct holding holding;
        struct unmapped *next;
    } *taken = NULL, *each;
    while ((each = malloc(sizeof *each)) && (each->holding = holdings_take(range)).block) {
        each->next = taken;
        taken = each;
    }
    free(each);
    CUresult result = CALL(cuMemUnmap, address, size_bytes);
    while ((each = taken)) {
        taken = each->next;
        holdings_settle(result, each->holding);
        free(each);
    }
    return result;
}
