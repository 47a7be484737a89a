"""The gRPC face of the cache."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import zip_longest

import redis

from alnair.cache.v1 import cache_pb2 as pb
from alnair.cache.v1.cache_pb2_grpc import CacheServiceServicer
from alnair.errors import UnavailableError
from alnair.rpc.guard import current_caller
from alnair_cache import stats
from alnair_cache.cache import Cache

_PART_BYTES = 2**20  # well within the 4 MiB that gRPC clients accept by default


class Servicer(CacheServiceServicer):
    def __init__(self, cache: Cache, blob_reader_url: str) -> None:
        self._cache = cache
        self._catalog = cache.catalog
        self._blob_reader_url = blob_reader_url

    async def OpenSnapshot(
        self, request: pb.OpenSnapshotRequest, context: object
    ) -> pb.OpenSnapshotResponse:
        with _own_errors():
            snapshot = await self._cache.open(current_caller(), request.origin, request.snapshot)
            listing = await self._catalog.listing(snapshot.id)
        return pb.OpenSnapshotResponse(
            snapshot=snapshot.id, folders=listing.folders, blob_reader_url=self._blob_reader_url
        )

    async def ListFiles(
        self, request: pb.ListFilesRequest, context: object
    ) -> AsyncIterator[pb.ListFilesResponse]:
        with _own_errors():
            snapshot = await self._cache.find(current_caller(), request.snapshot)
            listing = await self._catalog.listing(snapshot.id)
        columns = _parts(listing.paths.packed), _parts(listing.sizes.tobytes())
        for paths, sizes in zip_longest(*columns, fillvalue=b""):
            yield pb.ListFilesResponse(paths=paths, sizes=sizes)

    async def ListKeys(
        self, request: pb.ListKeysRequest, context: object
    ) -> AsyncIterator[pb.ListKeysResponse]:
        with _own_errors():
            snapshot = await self._cache.find(current_caller(), request.snapshot)
            listing = await self._catalog.listing(snapshot.id)
            async for keys in self._catalog.key_column(snapshot.id, len(listing)):
                yield pb.ListKeysResponse(keys=keys)

    async def ReadFiles(
        self, request: pb.ReadFilesRequest, context: object
    ) -> AsyncIterator[pb.ReadFilesResponse]:
        with _own_errors():
            snapshot = await self._cache.find(current_caller(), request.snapshot)
            async for files in self._cache.read(snapshot, request.files):
                for data in _parts(b"".join(files.contents)):
                    yield pb.ReadFilesResponse(data=data)
                yield pb.ReadFilesResponse(keys=b"".join(files.keys), hits=files.hits)

    async def GetStats(self, request: pb.GetStatsRequest, context: object) -> pb.GetStatsResponse:
        with _own_errors():
            measured = await stats.measure(self._catalog, self._cache.blobs, current_caller())
        return pb.GetStatsResponse(**asdict(measured))


def _parts(column: bytes) -> Iterator[bytes]:
    return (column[start : start + _PART_BYTES] for start in range(0, len(column), _PART_BYTES))


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise UnavailableError(
            f"the cache's Redis failed ({error}): try again, or see the cache's log"
        ) from None
