"""One line of the table: what was measured, against which target, and the verdict."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "FAIL"
    UNREAD = "no reading"  # this machine's NVML lacks the figure, and another row covers it


@dataclass(frozen=True)
class Row:
    check: str
    reading: str
    measured: str
    target: str
    verdict: Verdict
    value: float | None = None  # the measured number, unrounded, in the unit that `measured` shows


def verdict(holds: bool) -> Verdict:
    return Verdict.PASS if holds else Verdict.FAIL


def percent_row(
    check: str, reading: str, percent: float | None, target_percent: float, tolerance_points: float
) -> Row:
    target = f"{target_percent:g}% ± {tolerance_points:g}"
    if percent is None:
        return Row(check, reading, "-", target, Verdict.UNREAD)
    holds = abs(percent - target_percent) <= tolerance_points
    return Row(check, reading, f"{percent:.1f}%", target, verdict(holds), percent)
