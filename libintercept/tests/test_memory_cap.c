/* The cap, for each kind of memory, and what programs are told of it. */
#include "job.h"

static int64_t begin(void) {
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    return free_bytes();
}

/* `allocation` takes `mib` mebibytes. The second request would fit by itself, but not beside the
 * first. */
#define CHECK_CAPPED(allocation, release)                                                          \
    do {                                                                                           \
        size_t mib = 2048;                                                                         \
        OK(allocation);                                                                            \
        COMPARE(free_bytes(), ==, room_bytes - 2048 * MIB);                                        \
        REFUSED(allocation);                                                                       \
        OK(release);                                                                               \
        CUdeviceptr ballast = allocate(2048 * MIB);                                                \
        REFUSED(allocation);                                                                       \
        mib = 1024;                                                                                \
        OK(allocation);                                                                            \
        OK(release);                                                                               \
        OK(cuMemFree_v2(ballast));                                                                 \
        OK(cuCtxSynchronize());                                                                    \
        COMPARE(free_bytes(), ==, room_bytes);                                                     \
    } while (0)

TEST(it_holds_for_linear_memory) {
    int64_t room_bytes = begin();
    CUdeviceptr address;
    size_t pitch_bytes;
    CHECK_CAPPED(cuMemAlloc_v2(&address, mib * MIB), cuMemFree_v2(address));
    CHECK_CAPPED(cuMemAllocManaged(&address, mib * MIB, CU_MEM_ATTACH_GLOBAL),
                 cuMemFreeAsync(address, NULL));
    CHECK_CAPPED(cuMemAllocPitch_v2(&address, &pitch_bytes, MIB - 100, mib, 4),
                 cuMemFree_v2(address));
    COMPARE(page_counts(0).refusals, ==, 6);
}

static CUresult free_to_the_device(CUdeviceptr address) {
    OK(cuMemFreeAsync_ptsz(address, NULL));
    return cuCtxSynchronize();
}

TEST(it_holds_for_pools_and_handles) {
    int64_t room_bytes = begin();
    CUdeviceptr address;
    CUmemoryPool pool;
    CUmemPoolProps place = pool_at(CU_MEM_LOCATION_TYPE_DEVICE, 0);
    OK(cuMemPoolCreate(&pool, &place));
    CHECK_CAPPED(cuMemAllocAsync(&address, mib * MIB, NULL), free_to_the_device(address));
    CHECK_CAPPED(cuMemAllocAsync_ptsz(&address, mib * MIB, NULL), free_to_the_device(address));
    CHECK_CAPPED(cuMemAllocFromPoolAsync(&address, mib * MIB, pool, NULL),
                 free_to_the_device(address));
    CHECK_CAPPED(cuMemAllocFromPoolAsync_ptsz(&address, mib * MIB, pool, NULL),
                 free_to_the_device(address));
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp memory = memory_at(CU_MEM_LOCATION_TYPE_DEVICE, 0);
    CHECK_CAPPED(cuMemCreate(&handle, mib * MIB, &memory, 0), cuMemRelease(handle));
}

#define FLAT(mib) (&(CUDA_ARRAY_DESCRIPTOR){MIB / 8, mib, CU_AD_FORMAT_HALF, 4})
#define SOLID(mib) (&(CUDA_ARRAY3D_DESCRIPTOR){512, 512, mib, CU_AD_FORMAT_FLOAT, 1, 0})

TEST(it_holds_for_arrays) {
    int64_t room_bytes = begin();
    CUarray array;
    CUmipmappedArray mipmap;
    CHECK_CAPPED(cuArrayCreate_v2(&array, FLAT(mib)), cuArrayDestroy(array));
    CHECK_CAPPED(cuArray3DCreate_v2(&array, SOLID(mib)), cuArrayDestroy(array));
    CHECK_CAPPED(cuMipmappedArrayCreate(&mipmap, SOLID(mib), 1), cuMipmappedArrayDestroy(mipmap));
    OK(cuMipmappedArrayCreate(&mipmap, SOLID(512), 3));
    COMPARE(free_bytes(), ==, room_bytes - (512 + 64 + 8) * MIB);
}

TEST(padding_that_passes_the_cap_is_given_back) {
    int64_t room_bytes = begin();
    CUdeviceptr address;
    size_t pitch_bytes;
    for (int i = 0; i < 5; i++) /* together they would fill the device */
        REFUSED(cuMemAllocPitch_v2(&address, &pitch_bytes, 4, 10 * MIB, 4));
    allocate(room_bytes);
}

TEST(a_failed_allocation_or_an_unknown_pointer_changes_no_count) {
    int64_t room_bytes = begin();
    CUdeviceptr address = allocate(MIB);
    size_t pitch_bytes;
    COMPARE(cuMemAllocManaged(&address, MIB, 0), ==, CUDA_ERROR_INVALID_VALUE);
    COMPARE(cuMemAlloc_v2(NULL, MIB), ==, CUDA_ERROR_INVALID_VALUE);
    COMPARE(cuMemAllocAsync(NULL, MIB, NULL), ==, CUDA_ERROR_INVALID_VALUE);
    REFUSED(cuMemAlloc_v2(&address, SIZE_MAX));
    REFUSED(cuMemAllocAsync(&address, SIZE_MAX, NULL));
    REFUSED(cuMemAllocPitch_v2(&address, &pitch_bytes, SIZE_MAX / 2, 4, 4));
    COMPARE(cuMemFree_v2(address + 512), ==, CUDA_ERROR_INVALID_VALUE);
    COMPARE(free_bytes(), ==, room_bytes - MIB);
    OK(cuMemFree_v2(address));
    COMPARE(cuMemFree_v2(address), ==, CUDA_ERROR_INVALID_VALUE);
    COMPARE(free_bytes(), ==, room_bytes);
}

static void check_every_query_tells(int64_t room_bytes) {
    size_t free, total, device_total;
    nvmlDevice_t device;
    nvmlMemory_t first;
    nvmlMemory_v2_t second = {.version = nvmlMemory_v2};
    OK(cuMemGetInfo_v2(&free, &total));
    OK(cuDeviceTotalMem_v2(&device_total, 0));
    OK(nvmlDeviceGetHandleByIndex_v2(0, &device));
    OK(nvmlDeviceGetMemoryInfo(device, &first));
    OK(nvmlDeviceGetMemoryInfo_v2(device, &second));
    CHECK(total == CAP_BYTES && device_total == total);
    CHECK(first.total == total && second.total == total);
    COMPARE(free, ==, room_bytes);
    CHECK(first.free == free && second.free == free);
    CHECK(first.used == total - free && second.used + second.reserved == total - free);
}

TEST(every_query_tells_of_the_cap_and_a_context_counts_at_once) {
    int64_t room_bytes = begin();
    COMPARE(room_bytes, <, CAP_BYTES - 100 * MIB);
    allocate(5 * MIB);
    check_every_query_tells(room_bytes - 5 * MIB);
}

TEST(free_memory_never_wraps_below_zero) {
    allocate(begin() - MIB);
    CUcontext larger_than_the_room;
    OK(cuCtxCreate_v2(&larger_than_the_room, 0, 0));
    check_every_query_tells(0);
}

TEST(a_full_tenant_gets_no_new_context_but_keeps_its_own) {
    allocate(begin());
    CUcontext context;
    REFUSED(cuCtxCreate_v2(&context, 0, 0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
}
