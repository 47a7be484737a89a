"""libintercept's counters for each process of a tenant, from the scheduler."""

from collections import Counter
from collections.abc import Iterable, Iterator

from alnair.scheduler.client import connect
from alnair.scheduler.v1.scheduler_pb2 import ListTenantsRequest, Tenant
from alnair.settings import ClientSettings
from alnair_exporter.collector import Metric, Reading

_LABELS = ("pid", "pod_name", "namespace")

# It only grows, but Prometheus's libraries would add "_total" to a counter's name.
LAUNCHES = Metric(
    "alnair_cuda_launch_kernel_cnt", "gauge", _LABELS, "Kernels and graphs that a process launched"
)
ALLOCATED = Metric("alnair_cuda_mem_used", "gauge", _LABELS, "Bytes that a process has allocated")
TOKENS = Metric(
    "alnair_cuda_available_token",
    "gauge",
    _LABELS,
    "Tokens (nanoseconds of GPU time) in the bucket of a process's tenant; negative in debt",
)

_TIMEOUT_S = 1.0


class CudaCollector:
    name = "cuda"
    metrics = (LAUNCHES, ALLOCATED, TOKENS)

    def __init__(self, settings: ClientSettings) -> None:
        self._settings = settings

    def collect(self) -> Iterator[Reading]:
        # A new connection has no back-off to sit out once the scheduler is back.
        with connect(self._settings) as scheduler:
            response = scheduler.call(scheduler.stub.ListTenants, ListTenantsRequest(), _TIMEOUT_S)
        return process_readings(response.tenants)


def process_readings(tenants: Iterable[Tenant]) -> Iterator[Reading]:
    """These metrics have no label for the GPU, so a process's GPUs are added up."""
    totals: Counter[tuple[Metric, int]] = Counter()
    for share in (share for tenant in tenants for share in tenant.shares):
        for process in share.processes:
            totals[LAUNCHES, process.pid] += process.launches
            totals[ALLOCATED, process.pid] += process.memory_allocated_bytes
            totals[TOKENS, process.pid] += share.tokens_ns
    for (metric, pid), total in totals.items():
        if pid:  # 0 stands for every process that the scheduler cannot see
            yield metric.reading(total, pid=pid, pod_name="", namespace="")
