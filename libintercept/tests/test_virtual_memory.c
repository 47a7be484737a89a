/* A handle's memory counts until its last reference and its last mapping are gone. */
#include "job.h"

#define SIZE_BYTES (64 * MIB)

static int64_t room_bytes;
static CUdeviceptr range;

static void begin(void) {
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    room_bytes = free_bytes();
    OK(cuMemAddressReserve(&range, 4 * SIZE_BYTES, 0, 0, 0));
}

static CUmemGenericAllocationHandle create(CUmemLocationType type) {
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp memory = memory_at(type, 0);
    memory.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    OK(cuMemCreate(&handle, SIZE_BYTES, &memory, 0));
    return handle;
}

#define CHECK_COUNTED(handles) COMPARE(room_bytes - free_bytes(), ==, (handles) * SIZE_BYTES)

TEST(a_released_handle_counts_until_its_last_mapping_goes) {
    begin();
    CUmemGenericAllocationHandle handle = create(CU_MEM_LOCATION_TYPE_DEVICE);
    OK(cuMemMap(range, SIZE_BYTES, 0, handle, 0));
    OK(cuMemMap(range + SIZE_BYTES, SIZE_BYTES, 0, handle, 0));
    OK(cuMemRelease(handle));
    OK(cuMemUnmap(range, SIZE_BYTES));
    CHECK_COUNTED(1);
    OK(cuMemUnmap(range + SIZE_BYTES, SIZE_BYTES));
    CHECK_COUNTED(0);
}

TEST(one_call_unmaps_many_handles_or_none) {
    begin();
    for (int i = 0; i < 3; i++) {
        CUmemGenericAllocationHandle handle = create(CU_MEM_LOCATION_TYPE_DEVICE);
        OK(cuMemMap(range + i * SIZE_BYTES, SIZE_BYTES, 0, handle, 0));
        OK(cuMemRelease(handle));
    }
    COMPARE(cuMemUnmap(range, 4 * SIZE_BYTES), ==, CUDA_ERROR_INVALID_VALUE);
    CHECK_COUNTED(3);
    OK(cuMemUnmap(range, 3 * SIZE_BYTES));
    CHECK_COUNTED(0);
}

TEST(a_retained_handle_counts_until_its_last_release) {
    begin();
    CUmemGenericAllocationHandle handle = create(CU_MEM_LOCATION_TYPE_DEVICE), retained;
    OK(cuMemMap(range, SIZE_BYTES, 0, handle, 0));
    OK(cuMemRetainAllocationHandle(&retained, (void *)(range + MIB)));
    OK(cuMemUnmap(range, SIZE_BYTES));
    OK(cuMemRelease(handle));
    CHECK_COUNTED(1);
    OK(cuMemRelease(retained));
    CHECK_COUNTED(0);
}

TEST(memory_on_the_host_does_not_count) {
    begin();
    OK(cuMemMap(range, SIZE_BYTES, 0, create(CU_MEM_LOCATION_TYPE_HOST_NUMA), 0));
    CHECK_COUNTED(0);
}

TEST(imported_memory_does_not_count) {
    const CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    begin();
    CUmemGenericAllocationHandle imported;
    int descriptor;
    OK(cuMemExportToShareableHandle(&descriptor, create(CU_MEM_LOCATION_TYPE_DEVICE), type, 0));
    OK(cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)descriptor, type));
    OK(cuMemMap(range, SIZE_BYTES, 0, imported, 0));
    CHECK_COUNTED(1);
    OK(cuMemUnmap(range, SIZE_BYTES));
    OK(cuMemRelease(imported));
    CHECK_COUNTED(1);
}
