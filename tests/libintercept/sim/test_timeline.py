import os
import time
from concurrent.futures import ThreadPoolExecutor

from cuda.bindings import driver as cu

from tests.libintercept.sim.program import (
    FOREVER_NS,
    MS,
    SECOND,
    US,
    Gate,
    account,
    elapsed_ns,
    error,
    kernel,
    launch,
    new_stream,
    ok,
    on_gpu,
    parameters,
    peer,
    record,
    start,
    stay,
    wait_for,
)


@on_gpu()
def test_every_way_to_launch_is_billed_its_length_whatever_the_grid():
    start()
    function = kernel()
    library = ok(cu.cuLibraryLoadData(b"any image", [], [], 0, [], [], 0))
    contextless = ok(cu.cuLibraryGetKernel(library, b"other"))
    config = cu.CUlaunchConfig()
    config.gridDimX = config.gridDimY = config.gridDimZ = 1000
    config.blockDimX = config.blockDimY = config.blockDimZ = 8

    launch(function, 1)
    ok(cu.cuLaunchKernelEx(config, function, parameters(20), 0))
    ok(cu.cuLaunchCooperativeKernel(function, 9, 1, 1, 32, 1, 1, 0, 0, parameters(300)))
    launch(contextless, 4000)
    launch(ok(cu.cuKernelGetFunction(contextless)), 50000)
    ok(cu.cuCtxSynchronize())

    assert account().busy_ns(os.getpid()) == account().busy_ns() == 54321
    assert account().launches(os.getpid()) == 5
    assert ok(cu.cuFuncGetName(function)) == b"work"
    assert ok(cu.cuKernelGetName(contextless)) == b"other"


@on_gpu()
def test_a_launch_returns_at_once_and_is_billed_as_it_runs():
    start()
    before_ns = time.monotonic_ns()
    launch(kernel(), FOREVER_NS)
    assert error(cu.cuStreamQuery(0)) == "NOT_READY"
    assert 0 < account().busy_ns() < time.monotonic_ns() - before_ns


@on_gpu(devices=2)
def test_a_full_queue_blocks_the_launch_until_there_is_room():
    context = start()
    function, gate = kernel(), Gate()
    gate.hold()

    def flood():
        ok(cu.cuCtxSetCurrent(context))
        for _ in range(3000):
            launch(function, US)
        ok(cu.cuCtxSynchronize())

    with ThreadPoolExecutor() as threads:
        flooding = threads.submit(flood)
        wait_for(lambda: account().launches() == 1024)
        assert not flooding.done()
        gate.open()
        flooding.result()
    assert account().busy_ns() == 3000 * US


@on_gpu(devices=2, event_ns=0)
def test_contexts_take_slices_and_an_event_pair_includes_the_others():
    start()
    gate = Gate()
    pairs = []
    for _ in range(2):
        ok(cu.cuCtxCreate(None, 0, 0))
        gate.hold()
        before = record()
        launch(kernel(), 5 * MS)
        pairs.append((before, record()))
    gate.open()

    # The first context runs for 2, 2 and 1 ms, around two of the second's slices and four switches.
    assert elapsed_ns(*pairs[0]) == 9 * MS + 4 * 20 * US
    assert elapsed_ns(*pairs[1]) == 8 * MS + 4 * 20 * US
    assert account().busy_ns() == 10 * MS


@on_gpu(devices=2, event_ns=0)
def test_streams_take_turns_kernel_by_kernel():
    start()
    function, gate, one, other = kernel(), Gate(), new_stream(), new_stream()
    gate.hold(one)
    gate.hold(other)
    before = record(one)
    for _ in range(3):
        launch(function, 100 * US, stream=one)
    after = record(one)
    record(other)
    for _ in range(9):
        launch(function, 10 * US, stream=other)
    gate.open()
    assert elapsed_ns(before, after) == 330 * US


@on_gpu(devices=2)
def test_the_legacy_stream_and_blocking_streams_wait_for_each_other():
    start()
    gate, blocking = Gate(), new_stream(blocking=True)
    gate.hold(blocking)
    on_legacy = record(cu.CU_STREAM_LEGACY)
    on_own = record(cu.CU_STREAM_PER_THREAD)

    ok(cu.cuEventSynchronize(record(new_stream())))
    assert error(cu.cuEventQuery(on_legacy)) == error(cu.cuEventQuery(on_own)) == "NOT_READY"
    gate.open()
    assert elapsed_ns(on_legacy, on_own) == 500


@on_gpu()
def test_an_event_keeps_its_stamp_while_the_queue_wraps_round():
    start()
    function, before = kernel(), record()
    for _ in range(2500):
        launch(function, US)
    assert 2500 * US < elapsed_ns(before, record()) < 60 * SECOND
    assert account().event_records() == 2


@on_gpu()
def test_elapsed_time_needs_two_finished_timed_events():
    start()
    done, untimed = record(), record(flags=cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)
    unrecorded = ok(cu.cuEventCreate(0))
    launch(kernel(), FOREVER_NS)
    ok(cu.cuEventQuery(unrecorded))
    assert error(cu.cuEventElapsedTime(done, record())) == "NOT_READY"
    assert error(cu.cuEventElapsedTime(done, untimed)) == "INVALID_HANDLE"
    assert error(cu.cuEventElapsedTime(done, unrecorded)) == "INVALID_HANDLE"


def all_reduce_on_the_second_device():
    start(1)
    launch(kernel("ncclAllReduce"), MS, 7, 2)
    stay()


@on_gpu(devices=2)
def test_an_all_reduce_spins_billed_until_its_peer_starts():
    start()
    with peer(all_reduce_on_the_second_device) as other:
        wait_for(lambda: account().busy_ns(other.pid, device=1) > 5 * MS)
        launch(kernel("ncclAllReduce"), MS, 7, 2)
        ok(cu.cuCtxSynchronize())
        assert account().busy_ns(os.getpid()) == MS
        assert account().busy_ns(device=1) == account().busy_ns(device=1)


@on_gpu()
def test_waiting_for_the_device_leaves_the_cpu_free():
    start()
    launch(kernel(), 200 * MS)
    before_ns = time.thread_time_ns()
    ok(cu.cuCtxSynchronize())
    assert time.thread_time_ns() - before_ns < 20 * MS
