from concurrent.futures import ThreadPoolExecutor

from cuda.bindings import driver as cu

from tests.libintercept.sim.program import (
    US,
    account,
    kernel,
    launch,
    new_stream,
    ok,
    on_gpu,
    record,
    start,
    try_launch,
)

Mode = cu.CUstreamCaptureMode
GLOBAL = Mode.CU_STREAM_CAPTURE_MODE_GLOBAL
THREAD_LOCAL = Mode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
RELAXED = Mode.CU_STREAM_CAPTURE_MODE_RELAXED


def survives(action, mode=GLOBAL, blocking=False):
    """Whether a capture is still good after `action(stream)`."""
    stream = new_stream(blocking)
    ok(cu.cuStreamBeginCapture(stream, mode))
    action(stream)
    return cu.cuStreamEndCapture(stream)[0] == cu.CUresult.CUDA_SUCCESS


@on_gpu()
def test_captured_work_runs_only_when_its_graph_is_launched():
    start()
    function, stream, branch = kernel(), new_stream(), new_stream()
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    launch(function, 100 * US, stream=stream)
    ok(cu.cuStreamWaitEvent(branch, record(stream), 0))
    launch(function, 20 * US, stream=branch)
    ok(cu.cuStreamWaitEvent(stream, record(branch), 0))
    graph = ok(cu.cuStreamEndCapture(stream))
    executable = ok(cu.cuGraphInstantiate(graph, 0))
    ok(cu.cuGraphDestroy(graph))
    assert account().busy_ns() == account().launches() == account().event_records() == 0

    for _ in range(3):
        ok(cu.cuGraphLaunch(executable, stream))
    ok(cu.cuStreamSynchronize(stream))
    assert (account().busy_ns(), account().launches()) == (360 * US, 3)


@on_gpu()
def test_unsafe_calls_invalidate_a_capture_as_the_modes_say():
    start()
    event = record()

    def query(_stream, thread_mode=GLOBAL):
        previous = ok(cu.cuThreadExchangeStreamCaptureMode(thread_mode))
        cu.cuEventQuery(event)
        ok(cu.cuThreadExchangeStreamCaptureMode(previous))

    def query_elsewhere(stream, thread_mode=GLOBAL):
        with ThreadPoolExecutor() as threads:
            threads.submit(query, stream, thread_mode).result()

    assert not survives(lambda _: cu.cuMemAlloc(1))
    assert not survives(lambda _: cu.cuEventSynchronize(event))
    assert not survives(query)
    assert not survives(query, THREAD_LOCAL)
    assert not survives(query_elsewhere)
    assert survives(query, RELAXED)
    assert survives(query_elsewhere, THREAD_LOCAL)
    assert survives(lambda stream: query(stream, RELAXED))
    assert survives(lambda stream: query_elsewhere(stream, THREAD_LOCAL))


@on_gpu()
def test_some_calls_invalidate_even_a_relaxed_capture():
    start()
    function = kernel()

    def fork_without_joining(stream):
        branch = new_stream()
        ok(cu.cuStreamWaitEvent(branch, record(stream), 0))
        launch(function, 1, stream=branch)

    assert not survives(cu.cuStreamQuery, RELAXED)
    assert not survives(cu.cuStreamSynchronize, RELAXED)
    assert not survives(lambda _: cu.cuCtxSynchronize(), RELAXED)
    assert not survives(lambda stream: cu.cuEventQuery(record(stream)), RELAXED)
    assert not survives(fork_without_joining, RELAXED)
    assert not survives(lambda _: try_launch(function, 1), RELAXED, blocking=True)
    assert survives(lambda _: cu.cuStreamIsCapturing(0), RELAXED, blocking=True)
    assert survives(lambda _: launch(function, 1), RELAXED)
