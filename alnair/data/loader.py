"""`alnair.DataLoader`: torch's loader, with threads for workers, that can resume."""

import threading
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future, wait
from typing import Any

import torch
import torch.utils.data
from torch.utils.data._utils.pin_memory import pin_memory

from alnair.data import order, stages
from alnair.data.dataset import Dataset
from alnair.data.order import Position, Step
from alnair.data.prefetch import ahead, threads
from alnair.data.sample import draw_seed
from alnair.errors import InvalidInputError, UnavailableError

STATE_VERSION = 1
BUILD_AHEAD_BYTES = 256 * 2**20  # counted as the files' size: a batch's own is not known

_STATE_KEYS = ("snapshot", "seed", "sampler_epoch", *Position._fields)


class DataLoader(torch.utils.data.DataLoader[Any]):
    """Takes torch's arguments, and any map-style data set.

    Alnair's data sets are read ahead in large windows. `num_workers` threads transform and
    collate; with none, the training thread does.
    """

    def __init__(self, dataset: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(dataset, torch.utils.data.IterableDataset):
            raise InvalidInputError(
                "alnair.DataLoader needs a map-style data set: use torch's for an iterable one"
            )
        super().__init__(dataset, *args, **kwargs)
        if self.worker_init_fn is not None:
            # Most of them reseed, which in a thread would reseed the training loop too.
            warnings.warn("worker_init_fn is not called: the workers are threads", stacklevel=2)
        self._seed = draw_seed(getattr(self._sampler(), "generator", None) or self.generator)
        self._next_start = Position(epoch=0)
        self._delivered: tuple[int, Step] | None = None  # the newest batch's epoch and step

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        start = self._next_start
        self._next_start = Position(start.epoch + 1)
        sampler = order.seeded(self._index_sampler, self._seed, start.epoch)
        batched = self.batch_sampler is not None
        steps = order.steps(sampler if batched else ([index] for index in sampler), start)
        closed = threading.Event()
        with (
            threads("reader", stages.READER_THREADS, closed) as readers,
            threads("worker", self.num_workers or 1, closed) as workers,
        ):
            jobs = stages.plan(self.dataset, steps, batched, readers, (self._seed, start.epoch))
            for step, batch in self._build_all(jobs, workers):
                self._delivered = start.epoch, step
                yield batch

    def check_worker_number_rationality(self) -> None:
        """Drop torch's warning of too many worker processes: these workers are threads."""

    def state_dict(self) -> dict[str, Any]:
        """Return where the loader stands: just after the last batch that it handed out."""
        return {
            "version": STATE_VERSION,
            "snapshot": self._snapshot_id(),
            "seed": self._seed,
            "sampler_epoch": self._sampler_epoch(),
            **self._position()._asdict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from where `state` was saved."""
        if state.get("version") != STATE_VERSION or any(key not in state for key in _STATE_KEYS):
            raise InvalidInputError(
                "this is no loader state that this Alnair knows: pass what state_dict() returned"
            )
        if state["snapshot"] != self._snapshot_id():
            raise InvalidInputError(
                "the data set is not the one that the state was saved on: "
                f"make it with snapshot={state['snapshot']!r}, or start without the state"
            )
        self._seed = state["seed"]
        self._next_start = Position(*(state[name] for name in Position._fields))
        self._delivered = None
        if state["sampler_epoch"] is not None and hasattr(self._sampler(), "set_epoch"):
            self._sampler().set_epoch(state["sampler_epoch"])

    def _build_all(
        self, jobs: Iterator[stages.Job], workers: Executor
    ) -> Iterator[tuple[Step, Any]]:
        pins = self.pin_memory and torch.cuda.is_available()
        gpu = torch.cuda.current_device() if pins else None
        if not self.num_workers:
            yield from ((job.step, self._build(job, gpu)) for job in jobs)
            return
        started = (
            (job.step, job.size_bytes, workers.submit(self._build, job, gpu)) for job in jobs
        )
        depth = self.num_workers * (self.prefetch_factor or 1)
        for step, _, building in ahead(started, lambda job: job[1], depth, BUILD_AHEAD_BYTES):
            yield step, self._await(building)

    def _build(self, job: stages.Job, gpu: int | None) -> Any:
        items = job.make_items()
        batch = self.collate_fn(items if self.batch_sampler is not None else items[0])
        if gpu is None:
            return batch
        with torch.cuda.device(gpu):  # a new thread would make a context on GPU 0
            return pin_memory(batch)  # type: ignore[no-untyped-call]

    def _await(self, building: Future[Any]) -> Any:
        if self.timeout and not wait([building], self.timeout).done:
            raise UnavailableError(
                f"no batch was ready within {self.timeout} s: raise the loader's timeout"
            )
        return building.result()

    def _position(self) -> Position:
        if self._delivered is None:
            return self._next_start
        epoch, step = self._delivered
        if step.is_last:
            return Position(epoch + 1)  # or a resumed run would begin with an empty epoch
        return Position(epoch, step.number + 1, order.checksum(step.indices))

    def _sampler(self) -> Any:
        return order.innermost(self._index_sampler)

    def _sampler_epoch(self) -> int | None:
        epoch = getattr(self._sampler(), "epoch", None)
        return epoch if isinstance(epoch, int) else None

    def _snapshot_id(self) -> str | None:
        inner, _ = stages.unwrap(self.dataset)
        return inner.snapshot if isinstance(inner, Dataset) else None
