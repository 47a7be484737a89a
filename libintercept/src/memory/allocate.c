/* Plain allocations and arrays, which belong to the current context. */
#include "memory/holdings.h"
#include "tenant/contexts.h"

/* Reserves first, so that the driver is never asked for what would pass the cap. */
#define ALLOCATE(size_bytes, kind, result_at, call)                                                \
    struct block *block;                                                                           \
    struct gpu *gpu = current_gpu();                                                               \
    if (!block_reserve(&block, gpu, size_bytes, current.handle))                                   \
        return CUDA_ERROR_OUT_OF_MEMORY;                                                           \
    CUresult result = call;                                                                        \
    return holdings_add(result, named(kind, result == CUDA_SUCCESS ? (uint64_t)*result_at : 0),    \
                        block)

#define FREE(kind, id, call)                                                                       \
    struct holding taken = holdings_take(named(kind, (uint64_t)id));                               \
    return holdings_settle(call, taken)

static uint64_t product(uint64_t a, uint64_t b) {
    uint64_t result;
    return __builtin_mul_overflow(a, b, &result) || result > MAX_MEMORY_BYTES ? MAX_MEMORY_BYTES
                                                                              : result;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size_bytes) {
    ALLOCATE(size_bytes, ADDRESS, address, CALL(cuMemAlloc_v2, address, size_bytes));
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size_bytes, unsigned flags) {
    ALLOCATE(size_bytes, ADDRESS, address, CALL(cuMemAllocManaged, address, size_bytes, flags));
}

/* The rows' padding is known only afterwards. */
static CUresult allocate_pitched(struct block *block, CUdeviceptr *address, size_t *pitch_bytes,
                                 size_t width_bytes, size_t height, unsigned element_bytes) {
    CUresult result =
        CALL(cuMemAllocPitch_v2, address, pitch_bytes, width_bytes, height, element_bytes);
    if (!block || result != CUDA_SUCCESS)
        return result;
    int64_t padding_bytes = most(0, product(*pitch_bytes, height) - block->size_bytes);
    if (!ledger_reserve(block->gpu, padding_bytes)) {
        CALL(cuMemFree_v2, *address);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    block->size_bytes += padding_bytes;
    return result;
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch_bytes, size_t width_bytes,
                            size_t height, unsigned element_bytes) {
    ALLOCATE(product(width_bytes, height), ADDRESS, address,
             allocate_pitched(block, address, pitch_bytes, width_bytes, height, element_bytes));
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    FREE(ADDRESS, address, CALL(cuMemFree_v2, address));
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    FREE(ADDRESS, address, CALL(cuMemFreeAsync, address, stream));
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream) {
    FREE(ADDRESS, address, CALL(cuMemFreeAsync_ptsz, address, stream));
}

/* Exact for plain formats. Video and block-compressed ones take a byte a channel, or about. */
static uint64_t channel_bytes(CUarray_format format) {
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
    case CU_AD_FORMAT_UNORM_INT16X1 ... CU_AD_FORMAT_UNORM_INT16X4:
    case CU_AD_FORMAT_SNORM_INT16X1 ... CU_AD_FORMAT_SNORM_INT16X4:
        return 2;
    default:
        return 1;
    }
}

static uint64_t side(uint64_t length, unsigned level) {
    return length >> level ? length >> level : 1;
}

static uint64_t array_bytes(const CUDA_ARRAY3D_DESCRIPTOR *array, unsigned levels) {
    /* These have no memory of their own: what is mapped into them was counted when it was made. */
    if (!array || array->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return 0;
    bool is_layered = array->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t elements = 0;
    for (unsigned level = 0; level < clamp(levels, 1, 32); level++)
        elements += product(product(side(array->Width, level), side(array->Height, level)),
                            side(array->Depth, is_layered ? 0 : level));
    return product(elements, array->NumChannels * channel_bytes(array->Format));
}

static uint64_t flat_array_bytes(const CUDA_ARRAY_DESCRIPTOR *flat) {
    if (!flat)
        return 0;
    CUDA_ARRAY3D_DESCRIPTOR array = {flat->Width,  flat->Height,      0,
                                     flat->Format, flat->NumChannels, 0};
    return array_bytes(&array, 1);
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape) {
    ALLOCATE(flat_array_bytes(shape), ARRAY, array, CALL(cuArrayCreate_v2, array, shape));
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
    ALLOCATE(array_bytes(shape, 1), ARRAY, array, CALL(cuArray3DCreate_v2, array, shape));
}

CUresult cuArrayDestroy(CUarray array) {
    FREE(ARRAY, array, CALL(cuArrayDestroy, array));
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels) {
    ALLOCATE(array_bytes(shape, levels), MIPMAPPED_ARRAY, array,
             CALL(cuMipmappedArrayCreate, array, shape, levels));
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
    FREE(MIPMAPPED_ARRAY, array, CALL(cuMipmappedArrayDestroy, array));
}
