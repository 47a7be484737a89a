"""NVML's view of the GPU, read from outside every job, and so without the library."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from alnair import nvml
from alnair.errors import UnavailableError
from alnair_cli.demo import interrupts

POLL_S = 0.1  # shorter than any of NVML's windows
TIMEOUT_S = 10

T = TypeVar("T")


@dataclass(frozen=True)
class Window:
    began_s: float
    ended_s: float
    busy_percent: float | None
    busy_percent_by_pid: dict[int, float]


def devices() -> list[nvml.Device]:
    return _in_time(nvml.devices)


class Meter:
    def __init__(self, uuid: str) -> None:
        self._device = next(device for device in devices() if device.uuid == uuid)

    def used_bytes(self) -> int:
        """Read the whole device's: in a container, NVML's pids are not ours."""
        if (memory := _in_time(self._device.memory)) is None:
            raise UnavailableError("NVML does not give the GPU's memory")
        return memory.used_bytes

    def watch(self, duration_s: float) -> Window:
        return _in_time(lambda: self._watch(duration_s), duration_s + TIMEOUT_S)

    def _watch(self, duration_s: float) -> Window:
        began_s, seen_us = time.monotonic(), time.time_ns() // 1000
        whole: list[int] = []
        by_pid: defaultdict[int, list[int]] = defaultdict(list)
        while time.monotonic() < began_s + duration_s:
            time.sleep(POLL_S)
            if utilisation := self._device.utilisation():
                whole.append(utilisation.compute_percent)
            for sample in self._device.process_samples(seen_us) or ():
                by_pid[sample.pid].append(sample.compute_percent)
                seen_us = max(seen_us, sample.time_us)
        means = {pid: fmean(percents) for pid, percents in by_pid.items()}
        return Window(began_s, time.monotonic(), fmean(whole) if whole else None, means)


def _in_time(read: Callable[[], T], timeout_s: float = TIMEOUT_S) -> T:
    """Read on a daemon thread, which a hung driver can keep without keeping us."""
    answer: Future[T] = Future()

    def ask() -> None:
        try:
            answer.set_result(read())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    if not interrupts.wait_until(answer.done, timeout_s):
        raise UnavailableError("the NVIDIA driver does not answer: check nvidia-smi")
    return answer.result()
