"""One file of a data set, as a transform gets it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data._utils.collate import default_collate_fn_map


class Source(NamedTuple):
    """What the samples of one batch share."""

    path_of: Callable[[int], str]
    entropy: tuple[int, ...] | None  # the loader's seed, epoch and step; None outside our loader


class Sample:
    """`path` is relative to the origin, `data` is bytes-like, and `rng` is the sample's own."""

    # Millions are made and most are asked only for `data`, so all else is worked out on demand.
    __slots__ = ("_file", "_place", "_rng", "_source", "data")
    _rng: np.random.Generator

    def __init__(self, data: memoryview | bytes, file: int, place: int, source: Source) -> None:
        self.data = data
        self._file = file
        self._place = place
        self._source = source

    @property
    def path(self) -> str:
        return self._source.path_of(self._file)

    @property
    def rng(self) -> np.random.Generator:
        if not hasattr(self, "_rng"):
            # torch's own loader seeds torch's generator anew for each worker and epoch.
            entropy = self._source.entropy or (draw_seed(),)
            self._rng = np.random.default_rng((*entropy, self._place, self._file))
        return self._rng

    def __reduce__(self) -> tuple[Any, ...]:
        # The manifest stays behind.
        source = Source({self._file: self.path}.__getitem__, self._source.entropy)
        return Sample, (bytes(self.data), self._file, self._place, source)

    def __repr__(self) -> str:
        return f"Sample({self.path!r}, {len(self.data)} bytes)"


def draw_seed(generator: torch.Generator | None = None) -> int:
    device = generator.device if generator else "cpu"
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


def _as_list(batch: list[Any], *, collate_fn_map: object = None) -> list[Any]:
    return list(batch)


# Batches of these are lists, as batches of bytes are. Else torch would refuse a sample, and take
# a view for a sequence of numbers to transpose.
default_collate_fn_map[Sample] = _as_list
default_collate_fn_map.setdefault(memoryview, _as_list)
