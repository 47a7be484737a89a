"""Caps, and splits between tenants."""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.sharing.rig import Rig, Shape, rig
from benchmarks.sharing.row import Row
from benchmarks.sharing.trace import follow

US, MS = 1_000, 1_000_000
BUCKETFUL_S = 0.5  # a full bucket lasts 0.1 s / (1 - share) of flat-out use: 0.33 s at 70%
CONTENDED_BUCKETFUL_S = 1.5  # beside others a tenant gets little over its share, so it lasts longer
SPAN_S = 4.0

SHAPES: dict[str, Shape] = {
    "20 µs flood": {"kernel_ns": 20 * US, "launches": 100},
    "200 µs, sync every 50": {"kernel_ns": 200 * US, "launches": 50, "sync": 1},
    "2 ms, sync each": {"kernel_ns": 2 * MS, "sync": 1},
    "5 ms flood": {"kernel_ns": 5 * MS},
    "20 ms flood": {"kernel_ns": 20 * MS},
    "20-400 µs at random": {"kernel_ns": 20 * US, "max_ns": 400 * US, "launches": 100},
    "0.1-10 ms at random": {"kernel_ns": 100 * US, "max_ns": 10 * MS},
    "50 µs, 1 in 20 of 3 ms": {"kernel_ns": 50 * US, "rare_ns": 3 * MS, "launches": 100},
    "graphs of 30 x 100 µs": {"kernel_ns": 100 * US, "graph": 30},
    "300 µs on 4 streams": {"kernel_ns": 300 * US, "streams": 4, "launches": 100},
}

SPLITS: list[dict[int, str]] = [
    {30: "20 µs flood", 70: "5 ms flood"},
    {30: "20 ms flood", 70: "20 µs flood"},
    {30: "0.1-10 ms at random", 70: "graphs of 30 x 100 µs"},
    {30: "20-400 µs at random", 70: "200 µs, sync every 50"},
    {30: "50 µs, 1 in 20 of 3 ms", 70: "5 ms flood"},
    {20: "20 ms flood", 30: "20-400 µs at random", 50: "graphs of 30 x 100 µs"},
    {20: "20 µs flood", 30: "5 ms flood", 50: "200 µs, sync every 50"},
]


def caps() -> Iterator[Row]:
    with rig() as bench:
        for name, shape in SHAPES.items():
            baseline = _unlimited(bench, [shape])
            errors, worst = [], 0.0
            for cap in (10, 30, 70):
                trace = follow(bench.account, [bench.job(shape, cap)], BUCKETFUL_S + SPAN_S)
                bench.end_jobs()
                errors.append(float(trace.percent(0, BUCKETFUL_S, SPAN_S)) - cap)
                _, seconds = trace.sliding(0, BUCKETFUL_S, BUCKETFUL_S + SPAN_S, 1.0)
                worst = max(worst, float(np.abs(seconds - cap).max()))
            received = _percents([cap + e for cap, e in zip((10, 30, 70), errors, strict=True)])
            yield Row(
                f"caps 10 / 30 / 70: {name}",
                baseline,
                f"{received}; worst second {worst:.1f} off",
                "1 point; 5 in a second",
                max(map(abs, errors)) <= 1 and worst <= 5,
            )


def splits() -> Iterator[Row]:
    with rig() as bench:
        yield from (_split(bench, split, points=2, min_busy=95) for split in SPLITS)


def splits_without_process_figures() -> Iterator[Row]:
    with rig(process_figures=0) as bench:
        yield from (_split(bench, split, points=5, min_busy=95) for split in SPLITS)


def _split(bench: Rig, split: dict[int, str], points: int, min_busy: int) -> Row:
    baseline = _unlimited(bench, [SHAPES[name] for name in split.values()])
    jobs = [bench.job(SHAPES[name], share) for share, name in split.items()]
    trace = follow(bench.account, jobs, CONTENDED_BUCKETFUL_S + SPAN_S)
    bench.end_jobs()
    received = [
        float(trace.percent(job, CONTENDED_BUCKETFUL_S, SPAN_S)) for job in range(len(jobs))
    ]
    error = max(abs(got - share) for got, share in zip(received, split, strict=True))
    return Row(
        " / ".join(f"{share}: {name}" for share, name in split.items()),
        baseline,
        f"{_percents(received)}; busy {sum(received):.1f}%",
        f"{points} points; busy {min_busy}%",
        error <= points and sum(received) >= min_busy,
    )


def _unlimited(bench: Rig, shapes: Sequence[Shape]) -> str:
    trace = follow(bench.account, [bench.job(shape, None) for shape in shapes], 1.1)
    bench.end_jobs()
    return _percents([float(trace.percent(job, 0.1, 1.0)) for job in range(len(shapes))])


def _percents(values: Sequence[float]) -> str:
    return " / ".join(f"{value:.1f}" for value in values) + "%"
