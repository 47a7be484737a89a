"""What NVML says of the job's processes, and of the GPUs that they use."""

from collections.abc import Iterable, Set

from alnair.gpu_reading import GpuReading
from alnair.recording.features import Readings


def gpu_features(gpus: Iterable[GpuReading], pids: Set[int], granted_uuids: Set[str]) -> Readings:
    used = [gpu for gpu in gpus if gpu.uuid in granted_uuids or pids & gpu.processes.keys()]
    own = [reading for gpu in used for pid, reading in gpu.processes.items() if pid in pids]
    return {
        "gpu_compute_percent": _total(process.compute_percent for process in own),
        "gpu_memory_activity_percent": _total(process.memory_percent for process in own),
        "gpu_memory_used_bytes": _total(process.memory_bytes for process in own),
        "gpu_device_compute_percent": _total(gpu.compute_percent for gpu in used),
        "gpu_device_memory_used_bytes": _total(gpu.memory_used_bytes for gpu in used),
    }


def _total(parts: Iterable[float | None]) -> float | None:
    # No parts is unknown too: from inside a PID namespace, NVML's ids match none of ours.
    values = list(parts)
    known = [value for value in values if value is not None]
    return sum(known) if known and len(known) == len(values) else None
