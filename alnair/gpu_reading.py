"""One look at every GPU. It calls NVML, so it runs in the child process of a `GpuProbe`."""

import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from statistics import fmean

from alnair import nvml
from alnair.errors import UnavailableError

GIVE_UP_S = 15

# NVML's windows last up to a second, so a shorter look back could miss a busy process.
_LOOK_BACK_US = 1_500_000
_NOT_AVAILABLE = 2**63  # NVML marks what it lacks with all bits set


@dataclass(frozen=True)
class ProcessReading:
    memory_bytes: int | None
    compute_percent: float | None
    memory_percent: float | None


@dataclass(frozen=True)
class GpuReading:
    uuid: str
    name: str
    simulated: bool
    memory_used_bytes: int | None
    compute_percent: int | None
    processes: dict[int, ProcessReading]


def read_gpu(device: nvml.Device, now_us: int) -> GpuReading:
    memory, utilisation = device.memory(), device.utilisation()
    samples = device.process_samples(now_us - _LOOK_BACK_US)
    # Samples outlive their process, so it is the list of contexts that says who is there.
    held_bytes = device.process_memory() or {}
    return GpuReading(
        uuid=device.uuid,
        name=device.name,
        simulated=device.simulated,
        memory_used_bytes=_below(_NOT_AVAILABLE, memory.used_bytes) if memory else None,
        compute_percent=_below(101, utilisation.compute_percent) if utilisation else None,
        processes={pid: _process(pid, size, samples) for pid, size in held_bytes.items()},
    )


def answer_requests(descriptor: int) -> None:
    """Answer each request with a list of readings, or with why there are none."""
    parent = Connection(descriptor)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    devices: list[nvml.Device] = []
    with suppress(EOFError, ConnectionError):
        while True:
            parent.recv()
            signal.alarm(GIVE_UP_S)  # a parent that was killed cannot end a hung child
            try:
                devices = devices or nvml.devices()
                parent.send([read_gpu(device, time.time_ns() // 1000) for device in devices])
            except UnavailableError as error:
                parent.send(str(error))
            signal.alarm(0)


def _process(
    pid: int, memory_bytes: int | None, samples: list[nvml.ProcessSample] | None
) -> ProcessReading:
    memory_bytes = _below(_NOT_AVAILABLE, memory_bytes)
    if samples is None:
        return ProcessReading(memory_bytes, None, None)
    own = [sample for sample in samples if sample.pid == pid]
    if not own:
        return ProcessReading(memory_bytes, 0, 0)
    compute_percent = fmean(sample.compute_percent for sample in own)
    return ProcessReading(memory_bytes, compute_percent, fmean(s.memory_percent for s in own))


def _below(bound: int, value: int | None) -> int | None:
    return value if value is not None and value < bound else None
