"""Files that other processes read while we write them, and folders that one process owns."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alnair.errors import AlnairError


def write_atomically(path: Path, content: str | bytes, mode: int = 0o600) -> None:
    """Replace `path`, so that a reader sees the old content or the new, never a part."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(os.fsencode(content))
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


@contextmanager
def sole_use(path: Path, refusal: str) -> Iterator[int]:
    """Lock a folder, or a file that is made if need be, and yield its descriptor."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlnairError(refusal) from None
        yield descriptor
    finally:
        os.close(descriptor)
