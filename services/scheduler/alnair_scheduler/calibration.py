"""Corrects a tenant's refill rate for the error in what it is charged.

Event timings include other contexts' time slices and other streams' kernels, so a tenant can be
charged twice what it used. NVML knows better, but late. So the rate is scaled by tokens charged
over time used, and what is misbilled while the scale lags is paid back.
"""

import math

from alnair_scheduler.timeline import Timeline

MIN_SCALE, MAX_SCALE = 0.25, 8.0
MEMORY_NS = 700e6  # how fast old windows fade from the scale
PRIOR_NS = 1e6  # the weight of the belief that charges are right
SETTLING_NS = 300_000_000  # full buckets make the first windows of a contest untypical
PAYBACK_NS = 400e6
MAX_OWED_NS = 200e6


class Calibration:
    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale
        self.is_measured = False  # by NVML's own figures for its processes, in this company
        self._owed_ns = 0.0  # GPU time that the tenant was billed for and did not get
        self._charged_ns = self._used_ns = 0.0
        self._observed_at_ns = self._advanced_at_ns = 0
        self._valid_from_ns = self._measured_from_ns = 0
        self._scale_alone = 1.0
        self._is_contended = False
        self._time_per_token = Timeline()  # the integral of 1 / scale

    def rate(self, share: float) -> float:
        """Return the tokens a nanosecond that give the tenant `share` of the GPU."""
        payback = _clamp(self._owed_ns / PAYBACK_NS, -share / 2, share)
        return self.scale * (share + payback)

    def advance(self, share: float, now_ns: int) -> None:
        """Account for the time since the last call, during which `rate(share)` held."""
        elapsed_ns = _clamp(now_ns - self._advanced_at_ns, 0, PAYBACK_NS)
        self._owed_ns -= (self.rate(share) / self.scale - share) * elapsed_ns
        self._time_per_token.add(now_ns, self._time_per_token.at(now_ns) + elapsed_ns / self.scale)
        self._advanced_at_ns = now_ns

    def company_changed(self, is_contended: bool, now_ns: int) -> None:
        """Another tenant has begun or ceased to work: the windows so far say little now."""
        if not self._is_contended and self._used_ns:
            self._scale_alone = self.scale
        if self._is_contended and not is_contended:
            self.scale = self._scale_alone
        self._is_contended = is_contended
        self._charged_ns = self._used_ns = 0.0
        self._valid_from_ns, self.is_measured = now_ns + is_contended * SETTLING_NS, False

    def observe(self, start_ns: int, end_ns: int, charged_ns: float, used_ns: float) -> float:
        """Learn from one process's window, and return the time that it was overbilled in it."""
        time_per_token = self._time_per_token.between(start_ns, end_ns) / (end_ns - start_ns)
        overbilled_ns = charged_ns * (time_per_token or 1 / self.scale) - used_ns
        # What went wrong before the first figure stays unpaid: it would come as a late burst.
        if self.is_measured and start_ns >= self._measured_from_ns:
            self._owed_ns = _clamp(self._owed_ns + overbilled_ns, -MAX_OWED_NS, MAX_OWED_NS)
        if (start_ns + end_ns) // 2 >= self._valid_from_ns:
            if not self.is_measured:
                self._charged_ns = self._used_ns = 0.0
                self.is_measured, self._measured_from_ns = True, self._advanced_at_ns
            fade = math.exp(min(self._observed_at_ns - end_ns, 0) / MEMORY_NS)
            self._observed_at_ns = end_ns
            self.assume(self._charged_ns * fade + charged_ns, self._used_ns * fade + used_ns)
        return overbilled_ns

    def assume(self, charged_ns: float, used_ns: float) -> None:
        """Take the scale from these totals alone."""
        self._charged_ns, self._used_ns = max(charged_ns, 0), max(used_ns, 0)
        scale = (self._charged_ns + PRIOR_NS) / (self._used_ns + PRIOR_NS)
        self.scale = _clamp(scale, MIN_SCALE, MAX_SCALE)


def _clamp(value: float, low: float, high: float) -> float:
    return max(low, min(value, high))
