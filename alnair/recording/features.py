"""The one table of features. The Parquet schema and the table in the docs are made from it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from alnair.recorder.v1 import recorder_pb2 as pb

GAUGE = pb.FEATURE_KIND_GAUGE
COUNTER = pb.FEATURE_KIND_COUNTER

# Values by feature name. A feature that is missing, or None, is unknown.
Readings = Mapping[str, float | None]


class Feature(NamedTuple):
    name: str
    unit: str
    kind: pb.FeatureKind.ValueType
    meaning: str

    @property
    def source(self) -> str:
        return self.name.partition("_")[0]

    def message(self) -> pb.Feature:
        return pb.Feature(name=self.name, unit=self.unit, source=self.source, kind=self.kind)


FEATURES = (
    Feature("process_count", "count", GAUGE, "Running processes of the job"),
    Feature("process_threads", "count", GAUGE, "Their threads"),
    Feature("process_resident_bytes", "bytes", GAUGE, "The sum of their resident memory"),
    Feature("process_cpu_user_seconds", "seconds", COUNTER, "CPU time in user mode"),
    Feature("process_cpu_system_seconds", "seconds", COUNTER, "CPU time in the kernel"),
    Feature("process_storage_read_bytes", "bytes", COUNTER, "Read from storage, not page cache"),
    Feature("process_storage_written_bytes", "bytes", COUNTER, "Written to storage"),
    Feature("host_cpu_busy_seconds", "seconds", COUNTER, "Time that all CPUs spent working"),
    Feature("host_cpu_idle_seconds", "seconds", COUNTER, "Time idle, with no I/O outstanding"),
    Feature("host_cpu_iowait_seconds", "seconds", COUNTER, "Time idle, with I/O outstanding"),
    Feature("host_memory_available_bytes", "bytes", GAUGE, "Memory to be had without swapping"),
    Feature("host_memory_cached_bytes", "bytes", GAUGE, "Page cache and reclaimable slabs"),
    Feature("host_network_received_bytes", "bytes", COUNTER, "On all interfaces, loopback too"),
    Feature("host_network_sent_bytes", "bytes", COUNTER, "On all interfaces, loopback too"),
    Feature("gpu_compute_percent", "percent", GAUGE, "SM utilisation by the job's processes"),
    Feature("gpu_memory_activity_percent", "percent", GAUGE, "Their memory activity"),
    Feature("gpu_memory_used_bytes", "bytes", GAUGE, "GPU memory that they hold"),
    Feature("gpu_device_compute_percent", "percent", GAUGE, "Use of the job's GPUs, by anyone"),
    Feature("gpu_device_memory_used_bytes", "bytes", GAUGE, "Memory held on them, by anyone"),
    Feature("tenant_guarantee_percent", "percent", GAUGE, "The guarantee"),
    Feature("tenant_limit_percent", "percent", GAUGE, "The limit"),
    Feature("tenant_refill_percent", "percent", GAUGE, "GPU time that the job may use now"),
    Feature("tenant_gpu_seconds", "seconds", COUNTER, "GPU time used"),
    Feature("tenant_throttled_seconds", "seconds", COUNTER, "Time that launches waited for tokens"),
    Feature("tenant_launches", "count", COUNTER, "Kernels and graphs launched"),
    Feature("tenant_memory_used_bytes", "bytes", GAUGE, "Memory counted against the cap"),
    Feature("tenant_memory_cap_bytes", "bytes", GAUGE, "The memory cap"),
    Feature("tenant_memory_refusals", "count", COUNTER, "Allocations refused for passing the cap"),
)


def to_sample(time_ns: int, readings: Readings) -> pb.Sample:
    values = (readings.get(feature.name) for feature in FEATURES)
    return pb.Sample(time_ns=time_ns, values=[math.nan if v is None else v for v in values])


def kind_name(kind: pb.FeatureKind.ValueType) -> str:
    return pb.FeatureKind.Name(kind).removeprefix("FEATURE_KIND_").lower()
