"""Some drivers' figures for each process add up to far less than the device's own."""

from collections.abc import Sequence

from alnair.nvml import ProcessSample
from alnair_scheduler.process import Succession

FADE = 0.85
TOLERATED = 0.75  # of the device's figure; windows that do not line up explain this much
MIN_PERCENTS = 100  # of evidence, before anything is changed


class CrossCheck:
    def __init__(self) -> None:
        self._processes_percents = self._device_percents = 0.0
        self._follow = Succession().follows

    def boost(self, samples: Sequence[ProcessSample], busy_percent: int | None) -> float:
        """Return what these samples must be multiplied by to account for the device's time."""
        if samples and self._follow(samples[-1].time_us * 1000) and busy_percent is not None:
            latest = {sample.pid: sample.compute_percent for sample in samples}
            self._processes_percents = self._processes_percents * FADE + sum(latest.values())
            self._device_percents = self._device_percents * FADE + busy_percent
        falls_short = 0 < self._processes_percents < TOLERATED * self._device_percents
        if falls_short and self._device_percents >= MIN_PERCENTS:
            return self._device_percents / self._processes_percents
        return 1.0
