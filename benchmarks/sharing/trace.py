"""The device's account of each job's time, sampled as the jobs run."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from alnair.simulator import Account
from benchmarks.sharing.rig import Job

STEP_S = 0.01

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Trace:
    times_s: Floats
    busy_s: Floats  # one row for each job

    def percent(self, job: int, start_s: float | Floats, span_s: float) -> Floats:
        """Return a job's share of the span, or spans, that begin at `start_s`."""
        busy_s = self.busy_s[job]
        before_s, after_s = (
            np.interp(t, self.times_s, busy_s) for t in (start_s, start_s + span_s)
        )
        return np.asarray(100 * (after_s - before_s) / span_s)

    def sliding(self, job: int, from_s: float, to_s: float, span_s: float) -> tuple[Floats, Floats]:
        """Return the start of every span between two times, and the job's share of it."""
        starts_s = np.arange(from_s, to_s - span_s + STEP_S / 2, STEP_S)
        return starts_s, self.percent(job, starts_s, span_s)


def follow(
    account: Account,
    jobs: Sequence[Job],
    seconds: float,
    events: Mapping[float, Callable[[], None]] | None = None,
) -> Trace:
    """Sample for that long, doing each of `events` at its time; by default, start all at once."""
    if events is None:
        for job in jobs:
            job.go()
    due = sorted((events or {}).items())
    times_s, rows, began_s = [], [], time.monotonic()
    while (now_s := time.monotonic() - began_s) < seconds + 2 * STEP_S:
        row = [account.busy_ns(job.pid) / 1e9 for job in jobs]
        if time.monotonic() - began_s - now_s < 0.001:  # else its time is not known well enough
            times_s.append(now_s)
            rows.append(row)
        while due and due[0][0] <= now_s:
            due.pop(0)[1]()
        time.sleep(STEP_S)
    return Trace(np.array(times_s), np.array(rows).T)
