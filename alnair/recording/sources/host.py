"""The machine that the job runs on."""

import psutil

from alnair.recording.features import Readings


class HostSource:
    def __init__(self) -> None:
        self._previous = _counters()
        self._totals = dict.fromkeys(self._previous, 0.0)

    def read(self) -> Readings:
        # Step by step, since the kernel's sums fall when an interface or a CPU goes away.
        counters = _counters()
        for name, total in counters.items():
            self._totals[name] += max(total - self._previous[name], 0)
        self._previous = counters
        memory = psutil.virtual_memory()
        return {
            **self._totals,
            "host_memory_available_bytes": memory.available,
            "host_memory_cached_bytes": memory.cached,
        }


def _counters() -> dict[str, float]:
    cpu = psutil.cpu_times()
    interfaces = psutil.net_io_counters(pernic=True).values()
    return {
        "host_cpu_busy_seconds": cpu.user + cpu.nice + cpu.system + cpu.irq + cpu.softirq,
        "host_cpu_idle_seconds": cpu.idle,
        "host_cpu_iowait_seconds": cpu.iowait,
        "host_network_received_bytes": sum(interface.bytes_recv for interface in interfaces),
        "host_network_sent_bytes": sum(interface.bytes_sent for interface in interfaces),
    }
