"""What the cache needs from any kind of origin. It never writes to one."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Entry(NamedTuple):
    path: bytes  # relative to the origin
    size_bytes: int
    version: bytes  # text that changes whenever the content does


class Origin(Protocol):
    uri: bytes  # the one spelling that all of its names lead to

    async def scan(self) -> tuple[list[Entry], list[bytes]]:
        """Return every file, and the names of the top-level folders, in any order."""

    async def read(self, entries: Sequence[Entry]) -> list[bytes]:
        """Return each file whole and at its listed version, or raise an error that names it."""


def is_litter(name: bytes) -> bool:
    """Say whether a file or folder is one that tools leave behind, and no part of the data."""
    return name.startswith(b".") or name in (b"__MACOSX", b"lost+found")
