"""One line of the results."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    case: str
    without: str  # the baseline, from the same run
    measured: str
    target: str
    is_met: bool
