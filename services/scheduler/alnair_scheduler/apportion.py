"""Divides a device's busy time among its processes, where NVML has no figure for each.

What they were charged adds up to more than the device was busy, since a timing includes the
others' time slices. That excess is taken off where round-robin slicing would have put it. All
figures are fractions of one span of time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_ROUNDS = 10
_STEPS = [(step + 0.5) / 8 for step in range(8)]


@dataclass(frozen=True)
class Bill:
    charged: float
    doubtful: float  # the part of it that may be others' slices

    def times(self, factor: float) -> "Bill":
        return Bill(self.charged * factor, self.doubtful * factor)


def apportion(bills: Sequence[Bill], busy: float) -> list[float]:
    """Return what each used: at most what it was charged, as the rest may be a stranger's."""
    used = _without_doubts(bills, busy)
    total = sum(used)
    return [own * busy / total for own in used] if total > busy else used


def foresee(bills: Sequence[Bill], targets: Sequence[float | None]) -> list[float]:
    """Return what these bills would buy once each process with a target is getting that share.

    Just after a change of company, the processes overlap less than they are about to.
    """
    settled = list(bills)
    for _ in range(_ROUNDS):
        settled = [
            bill.times(min(target / used, 1 / bill.charged)) if target and used > 0 else bill
            for bill, used, target in zip(settled, _guess(settled), targets, strict=True)
        ]
    return [
        bill.charged * used / later.charged if used > 0 else 0
        for bill, later, used in zip(bills, settled, _guess(settled), strict=True)
    ]


def _guess(bills: Sequence[Bill]) -> list[float]:
    """Apportion with no word from NVML, as if the processes worked independently."""
    idle = math.prod(1 - _activity(bill) for bill in bills)
    return _without_doubts(bills, busy=1 - idle)


def _activity(bill: Bill) -> float:
    return min(max(bill.charged, 0), 1)


def _without_doubts(bills: Sequence[Bill], busy: float) -> list[float]:
    used = [max(bill.charged, 0) for bill in bills]
    doubts = [min(max(bill.doubtful, 0), own) for bill, own in zip(bills, used, strict=True)]
    waits = _expected_waits([_activity(bill) for bill in bills])
    excess, weight = max(sum(used) - busy, 0), sum(waits)
    # Those with the least doubt for their wait run out of it first, and the rest bear the excess.
    waiting = [index for index, wait in enumerate(waits) if wait > 0]
    for index in sorted(waiting, key=lambda i: doubts[i] / waits[i]):
        taken = min(excess * waits[index] / max(weight, waits[index]), doubts[index])
        used[index] -= taken
        excess, weight = excess - taken, weight - waits[index]
    return used


def _expected_waits(activities: Sequence[float]) -> list[float]:
    """Return the time that each spends waiting, if each has work for that part of the time.

    With N others at work it runs for 1/(1+N) of the time, whose mean is the integral over [0, 1]
    of N's generating function.
    """
    products = [math.prod(1 - a + a * x for a in activities) for x in _STEPS]
    waits = []
    for a in activities:
        runs = sum(p / (1 - a + a * x) for p, x in zip(products, _STEPS, strict=True)) / len(_STEPS)
        waits.append(max(a * (1 - runs), 0))
    return waits
