from cuda.bindings import driver as cu

from tests.libintercept.sim.program import (
    GIB,
    MIB,
    error,
    ok,
    on_gpu,
    start,
    used_bytes,
)

Attribute = cu.CUmemPool_attribute
DEVICE = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
HOST = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_HOST_NUMA
PINNED = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
POSIX_FD = cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR


def new_pool(location):
    properties = cu.CUmemPoolProps()
    properties.allocType, properties.location.type = PINNED, location
    return ok(cu.cuMemPoolCreate(properties))


def new_physical(size_bytes, location=DEVICE):
    properties = cu.CUmemAllocationProp()
    properties.type, properties.location.type = PINNED, location
    properties.requestedHandleTypes = POSIX_FD
    return ok(cu.cuMemCreate(size_bytes, properties, 0))


@on_gpu(memory_bytes=GIB)
def test_memory_runs_out_and_comes_back():
    start()
    assert used_bytes() == 400 * MIB
    address = ok(cu.cuMemAlloc(600 * MIB))
    assert error(cu.cuMemAlloc(25 * MIB)) == error(cu.cuMemAlloc(2**64 - 1)) == "OUT_OF_MEMORY"
    assert error(cu.cuCtxCreate(None, 0, 0)) == "OUT_OF_MEMORY"
    assert error(cu.cuMemFree(int(address) + 512)) == "INVALID_VALUE"
    ok(cu.cuMemFree(address))
    assert error(cu.cuMemFree(address)) == "INVALID_VALUE"
    assert used_bytes() == 400 * MIB


@on_gpu(context_bytes=0)
def test_every_kind_of_allocation_counts_until_its_context_is_destroyed():
    start()
    context = ok(cu.cuCtxCreate(None, 0, 0))
    shape = cu.CUDA_ARRAY3D_DESCRIPTOR()
    shape.Width, shape.Height, shape.NumChannels = 8, 8, 2
    shape.Format = cu.CUarray_format.CU_AD_FORMAT_FLOAT

    ok(cu.cuMemAllocManaged(MIB, cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL))
    assert ok(cu.cuMemAllocPitch(100, 10, 4))[1] == 512
    ok(cu.cuArray3DCreate(shape))
    ok(cu.cuMipmappedArrayCreate(shape, 2))
    for _ in range(5000):
        ok(cu.cuMemAlloc(1))
    assert used_bytes() == MIB + 5120 + 8 * 64 + 8 * (64 + 16) + 5000
    ok(cu.cuCtxDestroy(context))
    assert used_bytes() == 0


@on_gpu(context_bytes=0)
def test_a_pool_keeps_its_reserve_until_a_synchronisation_or_a_trim():
    start()
    pool = ok(cu.cuDeviceGetMemPool(0))
    threshold = cu.cuuint64_t(64 * MIB)
    ok(cu.cuMemPoolSetAttribute(pool, Attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, threshold))
    ok(cu.cuMemFreeAsync(ok(cu.cuMemAllocAsync(100 * MIB, 0)), 0))
    reserved = ok(cu.cuMemPoolGetAttribute(pool, Attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT))
    assert used_bytes() == int(reserved) == 128 * MIB
    ok(cu.cuStreamSynchronize(0))
    assert used_bytes() == 64 * MIB
    ok(cu.cuMemPoolTrimTo(pool, 0))
    assert used_bytes() == 0


@on_gpu(context_bytes=0)
def test_a_destroyed_pool_lasts_until_its_last_allocation_is_freed():
    start()
    pool = new_pool(DEVICE)
    address = ok(cu.cuMemAllocFromPoolAsync(1, pool, 0))
    ok(cu.cuMemPoolDestroy(pool))
    assert used_bytes() == 32 * MIB
    ok(cu.cuMemFreeAsync(address, 0))
    assert used_bytes() == 0


@on_gpu(context_bytes=0)
def test_memory_on_the_host_takes_none_from_the_device():
    start()
    ok(cu.cuMemAllocFromPoolAsync(GIB, new_pool(HOST), 0))
    new_physical(GIB, HOST)
    assert used_bytes() == 0


@on_gpu(context_bytes=0)
def test_physical_memory_lasts_until_its_last_handle_and_mapping_are_gone():
    start()
    base = int(ok(cu.cuMemAddressReserve(GIB, 0, 0, 0)))
    handles = [new_physical(2 * MIB) for _ in range(3)]
    fd = ok(cu.cuMemExportToShareableHandle(handles[0], POSIX_FD, 0))
    imported = ok(cu.cuMemImportFromShareableHandle(fd, POSIX_FD))
    for index, handle in enumerate(handles):
        ok(cu.cuMemMap(base + index * 2 * MIB, 2 * MIB, 0, handle, 0))
        ok(cu.cuMemRelease(handle))
    retained = ok(cu.cuMemRetainAllocationHandle(base + 3 * MIB))
    assert int(retained) == int(handles[1])
    assert error(cu.cuMemUnmap(base, 3 * MIB)) == "INVALID_VALUE"
    assert used_bytes() == 6 * MIB

    ok(cu.cuMemUnmap(base, 6 * MIB))
    assert used_bytes() == 4 * MIB
    ok(cu.cuMemRelease(retained))
    ok(cu.cuMemRelease(imported))
    assert used_bytes() == 0
    ok(cu.cuMemAddressFree(base, GIB))
