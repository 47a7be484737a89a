"""Does a job get the GPU time that it was granted, and what does the library cost it?"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from alnair_cli.demo import interrupts
from alnair_cli.demo.throughput import steps_per_s
from benchmarks.gpu_check.bench import Bench, Share
from benchmarks.gpu_check.rows import Row, Verdict, percent_row, verdict

CAP_TOLERANCE_POINTS = 3
SPLIT_TOLERANCE_POINTS = 5  # switching between contexts takes time that neither job gets
IDLE_TOLERANCE_POINTS = 2
SPLIT = (("long-kernels", 30), ("eager", 70))


@dataclass(frozen=True)
class Usage:
    steps_per_s: float
    nvml_percent: float | None


def idle(bench: Bench, check: str) -> list[Row]:
    """Another program on the GPU would falsify every later row."""
    busy_percent = bench.meter.watch(bench.pace.settling_s).busy_percent
    target = f"≤ {IDLE_TOLERANCE_POINTS}%"
    if busy_percent is None:
        return [Row(check, "NVML", "-", target, Verdict.UNREAD)]
    holds = busy_percent <= IDLE_TOLERANCE_POINTS
    return [Row(check, "NVML", f"{busy_percent:.1f}%", target, verdict(holds), busy_percent)]


def cap(bench: Bench, check: str, load: str, percent: int) -> list[Row]:
    solo_speed = _solo_speed(bench, load)
    (usage,) = _measure(bench, [(load, Share(percent))])
    return _share_rows(check, usage, solo_speed, percent, CAP_TOLERANCE_POINTS)


def split(bench: Bench, check: str) -> list[Row]:
    solo_speeds = [_solo_speed(bench, load) for load, _ in SPLIT]
    usages = _measure(bench, [(load, Share(percent)) for load, percent in SPLIT])
    rows = []
    for (_, percent), usage, speed in zip(SPLIT, usages, solo_speeds, strict=True):
        rows += _share_rows(
            f"{check}, the {percent}", usage, speed, percent, SPLIT_TOLERANCE_POINTS
        )
    return rows


def overhead(bench: Bench, check: str, load: str, share: Share, most_percent: float) -> list[Row]:
    solo_speed = _solo_speed(bench, load)
    (usage,) = _measure(bench, [(load, share)])
    percent = 100 * (solo_speed / usage.steps_per_s - 1)
    holds = verdict(percent <= most_percent)
    return [Row(check, "time a step", f"{percent:+.1f}%", f"≤ {most_percent:g}%", holds, percent)]


def _share_rows(
    check: str, usage: Usage, solo_speed: float, percent: int, tolerance_points: float
) -> list[Row]:
    work_percent = 100 * usage.steps_per_s / solo_speed
    return [
        percent_row(check, "work against solo", work_percent, percent, tolerance_points),
        percent_row(check, "NVML", usage.nvml_percent, percent, tolerance_points),
    ]


def _solo_speed(bench: Bench, load: str) -> float:
    if load not in bench.solo_speeds:
        bench.solo_speeds[load] = _measure(bench, [(load, None)])[0].steps_per_s
    return bench.solo_speeds[load]


def _measure(bench: Bench, loads: Sequence[tuple[str, Share | None]]) -> list[Usage]:
    """Run the loads together, and watch them once they have settled."""
    with ExitStack() as running:
        jobs = [running.enter_context(bench.start("busy", *load)) for load in loads]
        for job, (load, _) in zip(jobs, loads, strict=True):
            job.wait_until(job.lines, bench.timeout_s(load))
        interrupts.sleep(bench.pace.settling_s)
        window = bench.meter.watch(bench.pace.window_s)
        speeds = [steps_per_s(job, window.began_s, window.ended_s) for job in jobs]
        if len(jobs) == 1:  # the device's figure needs no pid, so it holds in a container too
            return [Usage(speeds[0], window.busy_percent)]
        percents = [window.busy_percent_by_pid.get(int(job.lines()[0])) for job in jobs]
        return list(map(Usage, speeds, percents))
