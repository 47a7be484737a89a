"""A running total over the last few seconds, to be read over NVML's windows."""

from bisect import bisect_left

MAX_POINTS = 1000


class Timeline:
    def __init__(self) -> None:
        self._times_ns: list[int] = []
        self._totals: list[float] = []

    @property
    def end_ns(self) -> int:
        return self._times_ns[-1] if self._times_ns else 0

    def add(self, time_ns: int, total: float) -> None:
        if time_ns <= self.end_ns:  # the wall clock was set back
            keep = bisect_left(self._times_ns, time_ns)
            del self._times_ns[keep:], self._totals[keep:]
        self._times_ns.append(time_ns)
        self._totals.append(total)
        if len(self._times_ns) > MAX_POINTS:
            del self._times_ns[: MAX_POINTS // 2], self._totals[: MAX_POINTS // 2]

    def add_work(self, time_ns: int, total_ns: int) -> None:
        """Add a total of GPU time. A long kernel is seen when it ends, but it ran before that."""
        times, totals = self._times_ns, self._totals
        if totals and (began_ns := time_ns - int(total_ns - totals[-1])) < times[-1]:
            flat = totals[-1]
            while len(times) > 1 and times[-1] > began_ns and totals[-2] == flat:
                del times[-1], totals[-1]
            if began_ns > times[-1]:
                self.add(began_ns, flat)
        self.add(time_ns, total_ns)

    def at(self, time_ns: int) -> float:
        times, totals = self._times_ns, self._totals
        after = bisect_left(times, time_ns)
        if after == len(times):
            return totals[-1] if totals else 0.0
        if after == 0:
            return totals[0]
        part = (time_ns - times[after - 1]) / (times[after] - times[after - 1])
        return totals[after - 1] + part * (totals[after] - totals[after - 1])

    def between(self, start_ns: int, end_ns: int) -> float:
        return self.at(end_ns) - self.at(start_ns)
