"""Does a program run out of memory at its cap, in a way that it can recover from?"""

import json

from alnair.errors import AlnairError
from benchmarks.gpu_check.bench import MEMORY_CAP_BYTES, Bench, Share
from benchmarks.gpu_check.rows import Row, verdict

MIB = 2**20
CAP_MIB = MEMORY_CAP_BYTES // MIB
LEAST_HELD_MIB = CAP_MIB - 192  # the program fills in blocks, and gives one back
MOST_HELD_MIB = CAP_MIB + 32  # the driver's own needs grow a little, unseen by any hook


def memory_cap(bench: Bench, check: str, allocator: str) -> list[Row]:
    before_bytes = bench.meter.used_bytes()
    with bench.start("fill", str(MEMORY_CAP_BYTES), Share(50), allocator) as job:
        job.wait_until(job.lines, bench.timeout_s())
        held_mib = (bench.meter.used_bytes() - before_bytes) / MIB
        job.check_running()
        report = json.loads(job.lines()[0])
    if report["allocator"] != allocator:
        raise AlnairError(f"PyTorch used its {report['allocator']} allocator, not {allocator}")
    return [
        _recovery_row(check, report["refused"], report["recovered"]),
        _size_row(check, "NVML, when full", held_mib, LEAST_HELD_MIB, MOST_HELD_MIB),
        _size_row(check, "mem_get_info", report["total_bytes"] / MIB, CAP_MIB, CAP_MIB),
    ]


def _recovery_row(check: str, refused: bool, recovered: bool) -> Row:
    measured = f"{'OOM' if refused else 'no OOM'}, {'goes on' if recovered else 'stuck'}"
    return Row(check, "PyTorch", measured, "OOM, goes on", verdict(refused and recovered))


def _size_row(check: str, reading: str, size_mib: float, least_mib: int, most_mib: int) -> Row:
    target = f"{most_mib} MiB" if least_mib == most_mib else f"{least_mib}-{most_mib} MiB"
    holds = least_mib <= size_mib <= most_mib
    return Row(check, reading, f"{size_mib:.0f} MiB", target, verdict(holds), size_mib)
