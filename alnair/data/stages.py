"""The two halves of loading a batch: reading its bytes, and making its items."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Subset

from alnair.data.dataset import Dataset
from alnair.data.formats import WINDOW_BYTES, WINDOW_FILES, windows
from alnair.data.order import Step
from alnair.data.prefetch import ahead

READER_THREADS = 2
READ_AHEAD_WINDOWS = 4
READ_AHEAD_BYTES = 64 * 2**20


class Job(NamedTuple):
    """A step whose reading has begun."""

    step: Step
    size_bytes: int
    make_items: Callable[[], Any]


class _Located(NamedTuple):
    step: Step
    files: NDArray[np.int64]
    size_bytes: int


def unwrap(dataset: Any) -> tuple[Any, list[Sequence[int]]]:
    """Return the data set inside any subsets, and their indices from the outermost inwards."""
    subsets = []
    while type(dataset) is Subset:
        subsets.append(dataset.indices)
        dataset = dataset.dataset
    return dataset, subsets


def plan(
    dataset: Any, steps: Iterable[Step], batched: bool, readers: Executor, entropy: tuple[int, ...]
) -> Iterator[Job]:
    inner, subsets = unwrap(dataset)
    if _reads_in_windows(inner):
        located = (_locate(inner, subsets, step) for step in steps)
        return _read_ahead(inner, located, readers, entropy)
    return (Job(step, 0, partial(_get_items, dataset, step.indices, batched)) for step in steps)


def _reads_in_windows(dataset: object) -> bool:
    getters = ("__getitem__", "__getitems__")
    return all(getattr(type(dataset), name, None) is getattr(Dataset, name) for name in getters)


def _get_items(dataset: Any, indices: list[Any], batched: bool) -> Any:
    if batched and getattr(dataset, "__getitems__", None):
        return dataset.__getitems__(indices)
    return [dataset[index] for index in indices]


def _locate(dataset: Dataset, subsets: list[Sequence[int]], step: Step) -> _Located:
    indices = step.indices
    for subset in subsets:
        indices = [subset[index] for index in indices]
    files = dataset._locate(indices)
    return _Located(step, files, int(dataset._snapshot.manifest.sizes[files].sum()))


def _read_ahead(
    dataset: Dataset, steps: Iterable[_Located], readers: Executor, entropy: tuple[int, ...]
) -> Iterator[Job]:
    """Read small batches many at a time, so that the cost of a request is shared among them."""
    started = (_start(dataset, window, readers, entropy) for window in windows(steps, _weight))
    for jobs in ahead(started, _total_bytes, READ_AHEAD_WINDOWS, READ_AHEAD_BYTES):
        yield from jobs


def _weight(located: _Located) -> int:
    # Tiny files fill a window by their number.
    return max(located.size_bytes, len(located.files) * (WINDOW_BYTES // WINDOW_FILES))


def _total_bytes(jobs: list[Job]) -> int:
    return sum(job.size_bytes for job in jobs)


def _start(
    dataset: Dataset, window: list[_Located], readers: Executor, entropy: tuple[int, ...]
) -> list[Job]:
    reading = readers.submit(dataset._snapshot.read, np.concatenate([s.files for s in window]))
    jobs, start = [], 0
    for step, files, size_bytes in window:
        make = partial(_make_items, dataset, files, reading, start, (*entropy, step.number))
        jobs.append(Job(step, size_bytes, make))
        start += len(files)
    return jobs


def _make_items(
    dataset: Dataset,
    files: NDArray[np.int64],
    reading: Future[list[memoryview]],
    start: int,
    entropy: tuple[int, ...],
) -> list[Any]:
    return dataset._make_items(files, reading.result()[start : start + len(files)], entropy)
