/* Arrays, which take exactly the bytes of their elements. */
#include "cuda/memory.h"
#include "gpu/clock.h"

/* Above any real device's limits, and low enough that a size cannot overflow. */
enum { LONGEST_SIDE = 1 << 28, DEEPEST = 1 << 14, TALLEST = 1 << 17, MOST_LEVELS = 29 };

static size_t channel_bytes(CUarray_format format) {
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    default:
        return 0;
    }
}

/* Each level halves every side, but not a depth that counts layers or faces. */
static size_t elements(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
    bool has_layers = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    size_t total = 0;
    for (unsigned level = 0; level < greater(levels, 1) && level < MOST_LEVELS; level++) {
        size_t width = shape->Width >> level, height = shape->Height >> level;
        size_t depth = has_layers ? shape->Depth : shape->Depth >> level;
        if (!width && !height && (has_layers || !depth))
            break;
        total += greater(width, 1) * greater(height, 1) * greater(depth, 1);
    }
    return total;
}

static CUresult create(enum kind kind, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels,
                       void **handle) {
    REQUIRE(handle && shape && shape->Width);
    REQUIRE(shape->Width <= LONGEST_SIDE && shape->Height <= TALLEST && shape->Depth <= DEEPEST);
    REQUIRE(shape->NumChannels == 1 || shape->NumChannels == 2 || shape->NumChannels == 4);
    size_t size_bytes = elements(shape, levels) * shape->NumChannels * channel_bytes(shape->Format);
    struct allocation *array;
    TRY(allocation_create(kind, size_bytes, &array));
    *handle = array->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuArrayCreate_v2(CUarray *handle, const CUDA_ARRAY_DESCRIPTOR *flat) {
    ENTER();
    REQUIRE(flat);
    CUDA_ARRAY3D_DESCRIPTOR shape = {.Width = flat->Width,
                                     .Height = flat->Height,
                                     .Format = flat->Format,
                                     .NumChannels = flat->NumChannels};
    return create(KIND_ARRAY, &shape, 1, (void **)handle);
}

CUresult cuArray3DCreate_v2(CUarray *handle, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
    ENTER();
    return create(KIND_ARRAY, shape, 1, (void **)handle);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *handle, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned int levels) {
    ENTER();
    return create(KIND_MIPMAPPED_ARRAY, shape, levels, (void **)handle);
}

CUresult cuArrayDestroy(CUarray handle) {
    ENTER();
    FIND(struct allocation, array, KIND_ARRAY, handle);
    object_destroy(array);
    return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray handle) {
    ENTER();
    FIND(struct allocation, array, KIND_MIPMAPPED_ARRAY, handle);
    object_destroy(array);
    return CUDA_SUCCESS;
}
