"""Run a test's body as a CUDA program of its own, on a fresh simulated GPU.

The loader reads LD_LIBRARY_PATH only when a process starts, and cuInit cannot be undone.
"""

import ctypes
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from cuda.bindings import driver as cu

from alnair import simulator

ROOT = Path(__file__).parents[3]
US, MS, SECOND = 10**3, 10**6, 10**9
MIB, GIB = 2**20, 2**30
FOREVER_NS = 3600 * SECOND
Result = cu.CUresult


def _command(function, *arguments):
    module = ".".join(Path(function.__code__.co_filename).relative_to(ROOT).with_suffix("").parts)
    name = function.__name__
    call = f"getattr({name}, 'body', {name})(*{arguments!r})"
    return [sys.executable, "-c", f"from {module} import {name}; {call}"]


def on_gpu(**settings):
    def decorate(body):
        def test(tmp_path):
            env = {**os.environ, **simulator.environment(tmp_path / "gpu", **settings)}
            env.pop("CUDA_VISIBLE_DEVICES", None)
            done = subprocess.run(_command(body), env=env, cwd=ROOT, timeout=60)
            assert done.returncode == 0, "see the program's traceback below"

        test.body = body
        return test

    return decorate


@contextmanager
def peer(function, *arguments):
    """Run `function` in another process on this GPU. Enters when it has called `stay`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(_command(function, *arguments), **pipes) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def stay():
    print("ready", flush=True)
    sys.stdin.read()


def account():
    return simulator.Account(Path(os.environ["SIMGPU_STATE"]))


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result


def ok(answer):
    """Return what a cuda-bindings call gave, once it is known to have succeeded."""
    result, *values = answer
    assert result == Result.CUDA_SUCCESS, result
    return values[0] if len(values) == 1 else tuple(values)


def error(answer):
    return answer[0].name.removeprefix("CUDA_ERROR_")


def start(device=0):
    ok(cu.cuInit(0))
    context = ok(cu.cuDevicePrimaryCtxRetain(device))
    ok(cu.cuCtxSetCurrent(context))
    return context


def kernel(name="work"):
    return ok(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(b"any image")), name.encode()))


def parameters(*values):
    return values, (ctypes.c_uint64,) * len(values)


def try_launch(function, *values, stream=0):
    return cu.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, parameters(*values), 0)


def launch(function, *values, stream=0):
    ok(try_launch(function, *values, stream=stream))


def new_stream(blocking=False):
    return ok(cu.cuStreamCreate(0 if blocking else cu.CUstream_flags.CU_STREAM_NON_BLOCKING))


def record(stream=0, flags=0):
    event = ok(cu.cuEventCreate(flags))
    ok(cu.cuEventRecord(event, stream))
    return event


def elapsed_ns(first, second):
    ok(cu.cuEventSynchronize(first))
    ok(cu.cuEventSynchronize(second))
    return round(ok(cu.cuEventElapsedTime(first, second)) * MS)


def used_bytes():
    free_bytes, total_bytes = ok(cu.cuMemGetInfo())
    return total_bytes - free_bytes


class Gate:
    """Holds a stream back from another device, so that what is queued behind runs with no gaps."""

    def __init__(self, device=1):
        self._context = ok(cu.cuCtxCreate(None, 0, device))
        launch(kernel(), FOREVER_NS)
        self._event = record()
        ok(cu.cuCtxPopCurrent())

    def hold(self, stream=0):
        ok(cu.cuStreamWaitEvent(stream, self._event, 0))

    def open(self):
        ok(cu.cuCtxDestroy(self._context))
