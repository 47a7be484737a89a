"""Which samples make up each step of an epoch: a pure function of the seed and the epoch."""

import copy
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import BatchSampler, RandomSampler, SubsetRandomSampler, WeightedRandomSampler

from alnair.errors import InvalidInputError

_RANDOM_SAMPLERS = (RandomSampler, SubsetRandomSampler, WeightedRandomSampler)


class Step(NamedTuple):
    number: int
    indices: list[Any]
    is_last: bool


class Position(NamedTuple):
    epoch: int
    steps_done: int = 0
    last_step_checksum: int = 0


def innermost(sampler: Any) -> Any:
    """Return the sampler that a batch sampler of torch's draws from."""
    return sampler.sampler if type(sampler) is BatchSampler else sampler


def seeded(sampler: Any, seed: int, epoch: int) -> Any:
    """Return one of torch's random samplers with a generator of its own; any other as it is."""
    if type(sampler) is BatchSampler:
        inner = seeded(sampler.sampler, seed, epoch)
        return BatchSampler(inner, sampler.batch_size, sampler.drop_last)
    if type(sampler) not in _RANDOM_SAMPLERS:
        return sampler
    sampler = copy.copy(sampler)
    epoch_seed = np.random.SeedSequence((seed, epoch)).generate_state(1, np.uint64).item()
    sampler.generator = torch.Generator().manual_seed(epoch_seed)
    return sampler


def steps(batches: Iterable[Iterable[Any]], start: Position) -> Iterator[Step]:
    """Number an epoch's batches, and yield those that come after `start`."""
    remaining: Iterator[list[Any]] = map(list, batches)  # copied: a sampler may reuse its list
    done: list[Any] = []
    for _ in range(start.steps_done):
        done = next(remaining, [])
    if start.steps_done and checksum(done) != start.last_step_checksum:
        raise InvalidInputError(
            "the sampler's order differs from the saved loader's: "
            "give it the same seed, epoch, batch size and rank"
        )
    number, indices = start.steps_done, next(remaining, None)
    while indices is not None:
        following = next(remaining, None)
        yield Step(number, indices, is_last=following is None)
        number, indices = number + 1, following


def checksum(indices: list[Any]) -> int:
    return zlib.crc32(",".join(map(str, indices)).encode(errors="backslashreplace"))
