"""The cache's statistics. Sizes are measured when asked for, so no crash can leave them wrong."""

from dataclasses import dataclass

from alnair.data.formats import UNKNOWN_KEY, split_keys, windows
from alnair.tokens import Caller
from alnair_cache.blobs import BlobStore
from alnair_cache.catalog import Catalog


@dataclass
class Stats:
    logical_bytes: int = 0
    stored_bytes: int = 0
    origin_reads: int = 0


async def measure(catalog: Catalog, blobs: BlobStore, caller: Caller) -> Stats:
    stats = Stats()
    distinct: dict[bytes, int] = {}
    async for dataset in catalog.datasets():
        if caller.may_see(dataset.owner):
            resident = await _resident_files(catalog, blobs, dataset.latest)
            stats.logical_bytes += sum(size_bytes for _, size_bytes in resident)
            stats.origin_reads += dataset.origin_reads
            distinct.update(resident)
    stats.stored_bytes = sum(distinct.values())
    return stats


async def _resident_files(
    catalog: Catalog, blobs: BlobStore, snapshot_id: str
) -> list[tuple[bytes, int]]:
    """Return the key and size of each file of the snapshot that is in the blob store."""
    sizes = (await catalog.listing(snapshot_id)).sizes.tolist()
    column = b"".join([part async for part in catalog.key_column(snapshot_id, len(sizes))])
    files = zip(split_keys(column), sizes, strict=True)
    known = ((key, size) for key, size in files if size and key != UNKNOWN_KEY)
    resident: list[tuple[bytes, int]] = []
    for window in windows(known, lambda _: 0):
        held = await blobs.holds(window)
        resident += (file for file, is_held in zip(window, held, strict=True) if is_held)
    return resident
