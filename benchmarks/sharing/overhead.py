"""What sharing costs: a modest job's speed, a launch, the monitor thread and the scheduler."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.sharing.accuracy import MS, SHAPES, US
from benchmarks.sharing.rig import PROGRAMS, Rig, Shape, rig, under
from benchmarks.sharing.row import Row

PAIRS = 7
CPU_SPAN_S = 5.0

# Each needs less than its cap.
MODEST: dict[str, tuple[int, Shape]] = {
    "steady 25% of 30%": (30, {"kernel_ns": MS, "sync": 1, "gap_ns": 3 * MS}),
    "short kernels with gaps, 20% of 30%": (30, {"kernel_ns": 20 * US, "gap_ns": 30 * US}),
    "bursts of 60 ms, 25% of 30%": (
        30,
        {"kernel_ns": 200 * US, "launches": 300, "sync": 1, "gap_ns": 180 * MS},
    ),
    "bursts beside CPU work, 60% of 70%": (
        70,
        {"kernel_ns": MS, "launches": 50, "overlap_ns": 80 * MS, "sync": 1},
    ),
    "launch-bound, 50% of 70%": (70, {"kernel_ns": 1200, "launches": 1000, "grids": 50}),
}


def modest_jobs() -> Iterator[Row]:
    with rig() as bench:
        for name, (cap, shape) in MODEST.items():
            pairs = [(_speed(bench, shape, None), _speed(bench, shape, cap)) for _ in range(PAIRS)]
            alone = statistics.median(without for without, _ in pairs)
            ratio = statistics.median(under_cap / without for without, under_cap in pairs)
            yield Row(name, f"{alone:.1f} steps/s", f"{ratio:.1%} of that", "98%", ratio >= 0.98)


def _speed(bench: Rig, shape: Shape, cap: int | None) -> float:
    job = bench.job({**shape, "seconds": 2}, cap)
    job.go()
    return job.steps_per_s()


def launch_cost() -> Iterator[Row]:
    with rig(call_ns=0) as bench:
        command = under(90, None, [str(PROGRAMS / "launch_cost")])
        result = subprocess.run(command, env=bench.environment, capture_output=True, check=True)
    hooked_ns, direct_ns = map(float, result.stdout.split())
    added_ns = hooked_ns - direct_ns
    measured = f"{added_ns:.0f} ns more ({hooked_ns / direct_ns:.2f}x)"
    yield Row("an untimed launch", f"{direct_ns:.0f} ns", measured, "25 ns", added_ns <= 25)


def cpu() -> Iterator[Row]:
    with rig() as bench:
        idle = _core_percent([Path(f"/proc/{bench.scheduler.pid}")])
        job = bench.job(SHAPES["200 µs, sync every 50"], 30)
        job.go()
        time.sleep(1)
        threads = Path(f"/proc/{job.pid}/task").iterdir()
        monitor = [t for t in threads if (t / "comm").read_text() == "alnair-monitor\n"]
        used = _core_percent(monitor)
        yield Row("the monitor thread", "", f"{used:.2f}% of a core", "1%", 0 < used < 1)
        bench.end_jobs()
        for job in [bench.job({"kernel_ns": MS}, 3, limit=100) for _ in range(32)]:
            job.go()
        used = _core_percent([Path(f"/proc/{bench.scheduler.pid}")])
        measured = f"{used:.1f}% of a core"
        yield Row("the scheduler, 32 busy tenants", f"{idle:.1f}% idle", measured, "15%", used < 15)


def _core_percent(tasks: list[Path]) -> float:
    """Return the CPU time that these threads, or all threads of these processes, go on to use."""
    threads = [t for task in tasks for t in (list(task.glob("task/*")) or [task])]

    def running_ns() -> int:
        files = [thread / "schedstat" for thread in threads if thread.exists()]
        return sum(int(file.read_text().split()[0]) for file in files)

    time.sleep(1)
    before_ns = running_ns()
    time.sleep(CPU_SPAN_S)
    return 100 * (running_ns() - before_ns) / 1e9 / CPU_SPAN_S
