"""How soon a share takes effect."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.sharing.accuracy import SHAPES
from benchmarks.sharing.rig import rig
from benchmarks.sharing.row import Row
from benchmarks.sharing.trace import Trace, follow

SPAN_S = 0.2
POINTS = 5
TARGET_MS = 300
PLOT = Path(__file__).parents[2] / "docs/share-over-time.png"


def ramps() -> Iterator[Row]:
    for name in ("20 µs flood", "5 ms flood"):
        shape = SHAPES[name]
        with rig() as bench:
            first, second = bench.job(shape, 70), bench.job(shape, 30)
            trace = follow(bench.account, [first, second], 3.5, {0: first.go, 1.5: second.go})
            bench.end_jobs()
            yield _row(f"a new job reaches 30% beside 70%: {name}", trace, 1, 30, (1.5, 3.5))

            borrower, owner = bench.job(shape, 30, limit=90), bench.job({**shape, "seconds": 2}, 70)
            trace = follow(bench.account, [borrower, owner], 6, {0: borrower.go, 2: owner.go})
            yield _row(f"a lone job reaches its limit of 90%: {name}", trace, 0, 90, (0, 2))
            yield _row(f"a waking owner has its 70% back: {name}", trace, 1, 70, (2, 4))
            yield _row(f"the borrower is back at 90%: {name}", trace, 0, 90, (4, 6))


def _row(case: str, trace: Trace, job: int, percent: int, between_s: tuple[float, float]) -> Row:
    """The share is reached once no later 200 ms falls more than 5 points short of it."""
    starts_s, received = trace.sliding(job, *between_s, SPAN_S)
    short_s = starts_s[received < percent - POINTS]
    took_ms = 1000 * (short_s[-1] - between_s[0]) + 10 if len(short_s) else 0
    return Row(case, "", f"{took_ms:.0f} ms", f"{TARGET_MS} ms", took_ms <= TARGET_MS)


def plot() -> Iterator[Row]:
    """Draw the picture in docs/gpu-sharing.md."""
    from matplotlib.figure import Figure

    tenants = {
        "guarantee 20, limit 100; 5 ms kernels": ("5 ms flood", 20, 100, 0, 14),
        "guarantee 30; 20 µs kernels": ("20 µs flood", 30, 30, 2, 9),
        "guarantee 50; graphs": ("graphs of 30 x 100 µs", 50, 50, 5, 3),
    }
    with rig() as bench:
        jobs = {
            start_s: bench.job({**SHAPES[name], "seconds": seconds}, compute, limit)
            for name, compute, limit, start_s, seconds in tenants.values()
        }
        events = {float(start_s): job.go for start_s, job in jobs.items()}
        trace = follow(bench.account, list(jobs.values()), 13, events)
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    for job, label in enumerate(tenants):
        starts_s, received = trace.sliding(job, 0, 13, SPAN_S)
        axes.plot(starts_s + SPAN_S / 2, received, label=label)
    axes.set(xlabel="seconds", ylabel="% of the GPU, over 200 ms", yticks=range(0, 101, 10))
    axes.set_title("Three tenants come and go (simulated GPU)")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper center", fontsize="small")
    figure.savefig(PLOT, dpi=110)
    yield Row("plot of share over time", "", PLOT.name, "", True)
