"""The machine's GPU if the demo can share it, else the simulated one, with the reason."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from alnair.errors import AlnairError, ExhaustedError, UnavailableError
from alnair.scheduler import gpu_ids
from alnair.scheduler.client import connect
from alnair.scheduler.v1 import scheduler_pb2
from alnair.units import format_size
from alnair_cli.demo import own_stack
from alnair_cli.demo.child import python, started
from alnair_cli.demo.own_stack import Stack
from alnair_cli.output import say

PROBE_TIMEOUT_S = 60


@dataclass(frozen=True)
class Gpu:
    name: str
    uuid: str
    simulated: bool
    why_simulated: str | None = None


@contextmanager
def stack_with_gpu(folder: Path, needed_bytes: int) -> Iterator[tuple[Stack, Gpu]]:
    with ExitStack() as stacks:
        reason = None
        try:
            check_pytorch_has_a_gpu()
            stack = stacks.enter_context(own_stack.running(folder / "real", simulate_gpu=False))
            gpu = free_gpu(stack, needed_bytes)
        except AlnairError as error:
            stacks.close()
            reason = str(error)
            say(f"using the simulated GPU, since {reason}")
            stack = stacks.enter_context(own_stack.running(folder / "simulated", simulate_gpu=True))
            gpu = free_gpu(stack, needed_bytes)
        yield stack, Gpu(gpu.name, gpu.uuid, gpu.simulated, reason)


def free_gpu(stack: Stack, needed_bytes: int) -> scheduler_pb2.Gpu:
    """Return the emptiest visible GPU that can be shared, or raise why there is none."""
    with connect(stack.settings) as scheduler:
        listing = scheduler.call(scheduler.stub.ListGpus, scheduler_pb2.ListGpusRequest())
    uuids = [gpu.uuid for gpu in listing.gpus]
    if (variable := stack.variables.get("CUDA_VISIBLE_DEVICES")) is not None:
        uuids = gpu_ids.visible(variable, uuids)
    if not (gpus := [gpu for gpu in listing.gpus if gpu.uuid in uuids]):
        raise UnavailableError(listing.absence or "CUDA_VISIBLE_DEVICES hides every GPU")
    gpu = max(gpus, key=lambda gpu: (not gpu.refusal, gpu.memory_free_bytes))
    if gpu.refusal:
        raise UnavailableError(f"GPU {gpu.index} cannot be shared, as {gpu.refusal}")
    if gpu.memory_free_bytes < needed_bytes:
        free, needed = format_size(gpu.memory_free_bytes), format_size(needed_bytes)
        raise ExhaustedError(f"GPU {gpu.index} has {free} free, and the jobs need {needed}")
    return gpu


def check_pytorch_has_a_gpu() -> None:
    if not _has_driver():
        raise UnavailableError("this machine has no NVIDIA driver")
    command = python("alnair_cli.demo.pytorch_job", "--seconds", 0)
    with started("PyTorch's trial of the GPU", command, own_stack.plain_variables()) as trial:
        trial.finish(PROBE_TIMEOUT_S)


def _has_driver() -> bool:
    for library in ("libcuda.so.1", "libnvidia-ml.so.1"):
        with suppress(OSError):
            return bool(ctypes.CDLL(library))
    return False
