"""The header of the page that a tenant's processes share: see libintercept/src/tenant/page.h."""

import struct
from pathlib import Path

VERSION = 1

_HEADER = struct.Struct("=4sI")
_MAGIC = b"ALNR"


def header() -> bytes:
    """Return all that a new page needs: the library extends it with zeros."""
    return _HEADER.pack(_MAGIC, VERSION)


def version_in(tenant_folder: Path) -> int | None:
    """Return the version of a tenant's page, or None if it has no header."""
    with (tenant_folder / "shared/page").open("rb") as page:
        magic, version = _HEADER.unpack(page.read(_HEADER.size).ljust(_HEADER.size))
    return version if magic == _MAGIC else None
