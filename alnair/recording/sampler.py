"""Take one sample of a job from every source. A source that fails leaves its features unknown."""

import time
from contextlib import suppress
from functools import partial

import psutil

from alnair.errors import AlnairError
from alnair.gpu_probe import GpuProbe
from alnair.recorder.v1.recorder_pb2 import Sample
from alnair.recording.features import Readings, to_sample
from alnair.recording.sources.gpu import gpu_features
from alnair.recording.sources.host import HostSource
from alnair.recording.sources.process import ProcessSource
from alnair.recording.sources.tenant import TenantSource
from alnair.scheduler.v1.scheduler_pb2 import Tenant

_NVML_START_TIMEOUT_S = 3.0
_NVML_TIMEOUT_S = 0.5


class Sampler:
    """Make it just before the job starts: counters count from then."""

    def __init__(self, tenant: Tenant | None, in_container: bool) -> None:
        self._in_container = in_container
        self._tenant = TenantSource(tenant.id) if tenant else None
        self._granted_uuids = {share.gpu_uuid for share in tenant.shares} if tenant else set()
        self._processes = ProcessSource()
        self._probe = GpuProbe(tenant.environment if tenant else None, self._processes.disregard)
        self.simulated = bool(tenant and tenant.simulated)
        with suppress(AlnairError):
            self.simulated |= any(gpu.simulated for gpu in self._probe.read(_NVML_START_TIMEOUT_S))
        self._host = HostSource()
        self.start_ns = time.time_ns()
        self._boot_ns = self.start_ns - time.clock_gettime_ns(time.CLOCK_BOOTTIME)

    def sample(self, job_pid: int) -> Sample:
        # Not the wall clock, which can be set back in the middle of a run.
        time_ns = self._boot_ns + time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        readings: dict[str, float | None] = {}
        for read in (
            partial(self._read_processes, job_pid),
            self._host.read,
            self._read_tenant,
            self._read_gpus,  # last: the others have just found the job's processes
        ):
            with suppress(AlnairError, OSError, psutil.Error):
                readings.update(read())
        return to_sample(time_ns, readings)

    def close(self) -> None:
        self._probe.close()
        if self._tenant:
            self._tenant.close()

    def _read_processes(self, job_pid: int) -> Readings:
        # A container's processes descend from its runtime; ours is only the runtime's client.
        return {} if self._in_container else self._processes.read(job_pid, self._probe.pid)

    def _read_tenant(self) -> Readings:
        return self._tenant.read() if self._tenant else {}

    def _read_gpus(self) -> Readings:
        # The run was labelled when it began, and no simulated figure may go unlabelled.
        gpus = [g for g in self._probe.read(_NVML_TIMEOUT_S) if self.simulated or not g.simulated]
        pids = self._processes.pids | (self._tenant.pids if self._tenant else set())
        return gpu_features(gpus, pids, self._granted_uuids)
