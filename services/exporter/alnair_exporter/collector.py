"""What a collector is: the metrics that it declares, and a way to read them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Literal["gauge", "counter"]
    labels: tuple[str, ...]
    help: str

    def reading(self, value: float | None, /, **labels: object) -> "Reading":
        return Reading(self, tuple(str(labels[name]) for name in self.labels), value)


@dataclass(frozen=True)
class Reading:
    """One series at this moment. With None for a value, the series is absent."""

    metric: Metric
    label_values: tuple[str, ...]
    value: float | None


class Collector(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def metrics(self) -> Sequence[Metric]: ...

    def collect(self) -> Iterable[Reading]:
        """Return fresh readings within a second or two, or raise. Scrapes may overlap."""
