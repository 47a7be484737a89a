import ctypes
import os
import uuid

import pynvml
from cuda.bindings import driver as cu

from tests.libintercept.sim.program import (
    US,
    account,
    error,
    kernel,
    launch,
    new_stream,
    ok,
    on_gpu,
    record,
    start,
    try_launch,
)

Found = cu.CUdriverProcAddressQueryResult
PER_THREAD = 2


def resolve(name, version, flags=0):
    function, status = ctypes.c_void_p(), ctypes.c_int()
    resolver = ctypes.CDLL("libcuda.so.1").cuGetProcAddress_v2
    arguments = ctypes.byref(function), version, ctypes.c_uint64(flags), ctypes.byref(status)
    assert resolver(name.encode(), *arguments) == 0
    return function.value or Found(status.value)


def exported(symbol):
    return ctypes.cast(ctypes.CDLL("libcuda.so.1")[symbol], ctypes.c_void_p).value


@on_gpu()
def test_the_resolver_honours_version_and_per_thread_flag():
    assert resolve("cuCtxCreate", 11000) == exported("cuCtxCreate_v2")
    assert resolve("cuCtxCreate", 12000) == exported("cuCtxCreate_v3")
    assert resolve("cuGetProcAddress", 11080) == exported("cuGetProcAddress")
    assert resolve("cuLaunchKernel", 12000) == exported("cuLaunchKernel")
    assert resolve("cuLaunchKernel", 7000, PER_THREAD) == exported("cuLaunchKernel_ptsz")
    assert resolve("cuMemAlloc", 12000, PER_THREAD) == exported("cuMemAlloc_v2")
    assert resolve("cuFuncGetName", 12000) == Found.CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
    assert resolve("", 0) == Found.CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND


@on_gpu(hide="cuFuncGetName,cuLaunchKernel,cuEventElapsedTime_v2")
def test_hidden_functions_are_neither_found_nor_supported():
    start()
    assert (
        resolve("cuLaunchKernel", 13000, PER_THREAD) == Found.CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND
    )
    assert resolve("cuLaunchKernelEx", 13000) == exported("cuLaunchKernelEx")
    assert resolve("cuEventElapsedTime", 13000) == exported("cuEventElapsedTime")
    refusal = ctypes.CDLL("libcuda.so.1").cuFuncGetName(None, None)
    assert refusal == cu.CUresult.CUDA_ERROR_NOT_SUPPORTED


@on_gpu()
def test_the_driver_does_not_start_without_a_good_state_file_and_settings():
    os.environ["SIMGPU_DEVICES"] = "9"
    assert error(cu.cuInit(0)) == "NO_DEVICE"
    state = os.environ.pop("SIMGPU_STATE")
    assert error(cu.cuInit(0)) == "NO_DEVICE"
    assert error(cu.cuDeviceGetCount()) == "NOT_INITIALIZED"
    os.environ.update(SIMGPU_STATE=state, SIMGPU_DEVICES="8")
    start(7)


@on_gpu(devices=3)
def test_visible_devices_are_chosen_by_index_or_uuid_up_to_the_first_bad_entry():
    pynvml.nvmlInit()
    uuids = [pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(i)) for i in range(3)]
    os.environ["CUDA_VISIBLE_DEVICES"] = f"2,{uuids[0][:12]},7,1"
    start()
    count = ok(cu.cuDeviceGetCount())
    seen = [uuid.UUID(bytes=ok(cu.cuDeviceGetUuid(device)).bytes) for device in range(count)]
    assert [f"GPU-{each}" for each in seen] == [uuids[2], uuids[0]]
    launch(kernel(), US)
    ok(cu.cuCtxSynchronize())
    assert account().busy_ns(device=2) == US


@on_gpu()
def test_using_what_a_destroyed_context_owned_is_a_fault():
    primary = start()
    function, stream, event = kernel(), new_stream(), record()
    ok(cu.cuDevicePrimaryCtxReset(0))
    assert error(cu.cuMemAlloc(1)) == "CONTEXT_IS_DESTROYED"
    assert int(start()) == int(primary)
    assert account().faults() == 0

    for answer in try_launch(function, 1), cu.cuStreamQuery(stream), cu.cuEventQuery(event):
        assert error(answer) == "INVALID_HANDLE"
    assert account().faults() == 3


@on_gpu()
def test_events_and_functions_work_only_in_their_own_context():
    start()
    function, event = kernel(), record()
    ok(cu.cuCtxCreate(None, 0, 0))
    assert error(cu.cuEventRecord(event, 0)) == error(try_launch(function, 1)) == "INVALID_HANDLE"
    ok(cu.cuCtxPopCurrent())
    ok(cu.cuEventRecord(event, 0))
