"""The job's whole process tree: what descends from this process, living or ended.

The kernel adds an ended process's totals to whoever reaps it. So a counter is the sum over the
living, plus what this process has reaped itself.
"""

import ctypes
import os
import resource
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import psutil

from alnair.recording.features import Readings

_PR_SET_CHILD_SUBREAPER = 36
_BLOCK_BYTES = 512


class ProcessSource:
    """Make it before the job starts."""

    def __init__(self) -> None:
        self.pids: set[int] = set()
        # Orphans would otherwise go to init, and take their totals with them.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
        self._strangers = set(psutil.Process().children(recursive=True))
        self._not_the_jobs = _totals(resource.getrusage(resource.RUSAGE_CHILDREN))
        self._highest: defaultdict[str, float] = defaultdict(float)

    def disregard(self, usage: resource.struct_rusage) -> None:
        """Leave out a child that was reaped here, but was no part of the job."""
        for name, total in _totals(usage).items():
            self._not_the_jobs[name] += total

    def read(self, job_pid: int, probe_pid: int | None) -> Readings:
        members = [
            process
            for process in psutil.Process().children(recursive=True)
            if process.pid != probe_pid and process not in self._strangers
        ]
        _reap_orphans(process.pid for process in members if process.pid != job_pid)
        reaped = _totals(resource.getrusage(resource.RUSAGE_CHILDREN))
        counters = {name: total - self._not_the_jobs[name] for name, total in reaped.items()}
        gauges = Counter({"process_count": 0})
        self.pids = set()
        # Parents come first, so a process that is reaped meanwhile is missed once, but never
        # counted twice. The highest total so far bridges that gap.
        for process in members:
            with suppress(psutil.Error), process.oneshot():
                if process.status() != psutil.STATUS_ZOMBIE:
                    self.pids.add(process.pid)
                    gauges.update(_gauges(process))
                for name, total in _counters(process):
                    counters[name] += total
        for name, total in counters.items():
            self._highest[name] = max(self._highest[name], total)
        return {**gauges, **self._highest}


def _reap_orphans(pids: Iterable[int]) -> None:
    for pid in pids:
        with suppress(ChildProcessError):  # it has a parent of its own
            os.waitpid(pid, os.WNOHANG)


def _totals(usage: resource.struct_rusage) -> dict[str, float]:
    return {
        "process_cpu_user_seconds": usage.ru_utime,
        "process_cpu_system_seconds": usage.ru_stime,
        "process_storage_read_bytes": usage.ru_inblock * _BLOCK_BYTES,
        "process_storage_written_bytes": usage.ru_oublock * _BLOCK_BYTES,
    }


def _gauges(process: psutil.Process) -> dict[str, int]:
    return {
        "process_count": 1,
        "process_threads": process.num_threads(),
        "process_resident_bytes": process.memory_info().rss,
    }


def _counters(process: psutil.Process) -> Iterator[tuple[str, float]]:
    cpu = process.cpu_times()
    yield "process_cpu_user_seconds", cpu.user + cpu.children_user
    yield "process_cpu_system_seconds", cpu.system + cpu.children_system
    # Last, since it is refused for a setuid program and missing from some kernels.
    with suppress(AttributeError, OSError, RuntimeError, ValueError):
        storage = process.io_counters()
        yield "process_storage_read_bytes", storage.read_bytes
        yield "process_storage_written_bytes", storage.write_bytes
