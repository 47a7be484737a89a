"""`alnair.Dataset`: the files of an origin, sorted by path."""

import operator
import os
from collections.abc import Callable, Sequence
from itertools import count, repeat
from typing import Any

import numpy as np
import torch.utils.data
from numpy.typing import NDArray

from alnair.data.sample import Sample, Source
from alnair.data.snapshot import Snapshot, absolute_origin


class Dataset(torch.utils.data.Dataset[Any]):
    """Every file under the folder `uri`, read through the cache.

    An item is `transform(sample)`, or without a transform the sample: its `path` is relative to
    the folder, and its `data` is bytes-like. The folder is listed now, unless `snapshot` names an
    earlier listing: an id, or "latest".
    """

    def __init__(
        self,
        uri: str | os.PathLike[str],
        transform: Callable[[Any], Any] | None = None,
        *,
        snapshot: str | None = None,
    ) -> None:
        self.transform = transform
        self._origin = absolute_origin(uri)
        self._snapshot = Snapshot(self._origin, snapshot)
        self._files: NDArray[np.int64] = np.arange(len(self._snapshot.manifest))  # by index

    @property
    def snapshot(self) -> str:
        """The id of the listing in use."""
        return self._snapshot.id

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Any:
        return self._get([operator.index(index)])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if type(self).__getitem__ is not Dataset.__getitem__:
            return [self[index] for index in indices]  # a subclass's items are its own to make
        return self._get(indices)

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}({self._origin!r}, snapshot={self.snapshot!r}) of {len(self)} samples"

    def _get(self, indices: Sequence[int]) -> list[Any]:
        files = self._locate(indices)
        contents: Sequence[memoryview | bytes] = self._snapshot.read(files)
        if torch.utils.data.get_worker_info():
            contents = list(map(bytes, contents))  # a view could not be sent to the parent
        return self._make_items(files, contents, entropy=None)

    # The loader takes these steps, and the snapshot's `read` between them, on different threads.

    def _locate(self, indices: Sequence[int]) -> NDArray[np.int64]:
        """Return the items' places in the snapshot."""
        return self._files[np.fromiter(map(operator.index, indices), np.int64, len(indices))]

    def _make_items(
        self,
        files: NDArray[np.int64],
        contents: Sequence[memoryview | bytes],
        entropy: tuple[int, ...] | None,
    ) -> list[Any]:
        source = Source(self._snapshot.manifest.path, entropy)
        samples = map(Sample, contents, files.tolist(), count(), repeat(source))
        if (make_item := self._item_maker()) is None:
            return list(samples)
        items = []
        for sample in samples:
            try:
                items.append(make_item(sample))
            except Exception as error:
                error.add_note(f"while loading {self._full_path(sample.path)!r}")
                raise
        return items

    def _item_maker(self) -> Callable[[Sample], Any] | None:
        return self.transform

    def _full_path(self, path: str) -> str:
        return f"{self._origin.rstrip('/')}/{path}"
