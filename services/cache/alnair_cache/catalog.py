"""Data sets and their snapshots, in the durable Redis. docs/cache.md lists the keys."""

import asyncio
import secrets
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

from alnair.data.formats import KEY_BYTES
from alnair.errors import NotFoundError
from alnair_cache.listing import COLUMNS, Listing, identify

PREFIX = "alnair:1"  # the format's version
KEPT_SNAPSHOTS = 8  # of each data set, the most recently used

_PART_BYTES = KEY_BYTES * 2**16
_LISTINGS_IN_MEMORY = 16

# Scripts, so that nothing is written beside a snapshot that another replica has just dropped.
_LEARN = f"""
local snapshot, keys, dataset, uses = unpack(KEYS)
if redis.call('EXISTS', snapshot) == 0 then return end
redis.call('ZADD', uses, ARGV[2], ARGV[1])
redis.call('HINCRBY', dataset, 'origin_reads', (#ARGV - 2) / 2)
for i = 3, #ARGV, 2 do redis.call('SETRANGE', keys, ARGV[i] * {KEY_BYTES}, ARGV[i + 1]) end
"""
_DROP = """
if redis.call('HGET', KEYS[1], 'latest') == ARGV[1] then return end
redis.call('ZREM', KEYS[2], ARGV[1])
redis.call('UNLINK', unpack(KEYS, 3))
"""
_GET_KEYS = f"""
local found = {{}}
for i, file in ipairs(ARGV) do
    found[i] = redis.call('GETRANGE', KEYS[1], file * {KEY_BYTES}, (file + 1) * {KEY_BYTES} - 1)
end
return found
"""


@dataclass(frozen=True)
class Snapshot:
    id: str
    dataset: str
    owner: str
    origin: bytes


@dataclass(frozen=True)
class DataSet:
    owner: str
    latest: str
    origin_reads: int


def dataset_id(owner: str, origin: bytes) -> str:
    return identify(owner.encode(), origin)


def no_such_snapshot(snapshot_id: str) -> NotFoundError:
    return NotFoundError(
        f"you have no snapshot {snapshot_id!r} of this origin, or it has expired: "
        "make the data set again, without naming a snapshot"
    )


class Catalog:
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._listings: OrderedDict[str, Listing] = OrderedDict()  # immutable, so never stale

    async def secret(self) -> bytes:
        """Return the key of the content hash. The first replica to ask makes it."""
        fresh = secrets.token_bytes(32)
        return await self._redis.set(f"{PREFIX}:secret", fresh, nx=True, get=True) or fresh

    async def add(self, owner: str, origin: bytes, listing: Listing) -> Snapshot:
        """Make `listing` the data set's latest snapshot, and drop those that are too many."""
        dataset, columns = dataset_id(owner, origin), listing.pack()
        snapshot_id = await asyncio.to_thread(identify, dataset.encode(), *columns.values())
        snapshot = Snapshot(snapshot_id, dataset, owner, origin)
        await self._redis.transaction(
            lambda batch: self._write(batch, snapshot, columns), _snapshot(snapshot_id)
        )
        for dropped in await self._redis.zrange(_uses(dataset), 0, -KEPT_SNAPSHOTS - 1):
            await self._drop(dataset, dropped.decode())
        self._remember(snapshot_id, listing)
        return snapshot

    async def snapshot(self, snapshot_id: str) -> Snapshot:
        # Anything but an id could name one of a snapshot's other keys.
        fields = snapshot_id.isalnum() and await self._redis.hgetall(_snapshot(snapshot_id))
        if not fields:
            raise no_such_snapshot(snapshot_id)
        dataset, owner = fields[b"dataset"].decode(), fields[b"owner"].decode()
        return Snapshot(snapshot_id, dataset, owner, fields[b"origin"])

    async def latest(self, dataset: str) -> Snapshot:
        if not (latest := await self._redis.hget(_dataset(dataset), "latest")):
            raise no_such_snapshot("latest")
        return await self.snapshot(latest.decode())

    async def datasets(self) -> AsyncIterator[DataSet]:
        for dataset in await self._redis.smembers(f"{PREFIX}:datasets"):
            fields = await self._redis.hgetall(_dataset(dataset.decode()))
            reads = int(fields.get(b"origin_reads", 0))
            yield DataSet(fields[b"owner"].decode(), fields[b"latest"].decode(), reads)

    async def listing(self, snapshot_id: str) -> Listing:
        if (listing := self._listings.get(snapshot_id)) is None:
            batch = self._redis.pipeline()
            for name in COLUMNS:
                batch.lrange(_snapshot(snapshot_id, name), 0, -1)
            columns = dict(zip(COLUMNS, map(b"".join, await batch.execute()), strict=True))
            if not (listing := await asyncio.to_thread(Listing.unpack, columns)):
                raise no_such_snapshot(snapshot_id)
        self._remember(snapshot_id, listing)
        return listing

    async def key_column(self, snapshot_id: str, file_count: int) -> AsyncIterator[bytes]:
        column, total_bytes = _snapshot(snapshot_id, "keys"), file_count * KEY_BYTES
        for start in range(0, total_bytes, _PART_BYTES):
            end = min(start + _PART_BYTES, total_bytes)
            part = await self._redis.getrange(column, start, end - 1)
            yield part.ljust(end - start, b"\0")

    async def keys(self, snapshot_id: str, files: Sequence[int]) -> list[bytes]:
        found = await self._redis.eval(_GET_KEYS, 1, _snapshot(snapshot_id, "keys"), *files)
        return [key.ljust(KEY_BYTES, b"\0") for key in found]

    async def record_use(self, snapshot: Snapshot, learnt: dict[int, bytes]) -> None:
        """Mark the snapshot as in use, and note the keys of the files just read from its origin."""
        names = [_snapshot(snapshot.id), _snapshot(snapshot.id, "keys")]
        names += [_dataset(snapshot.dataset), _uses(snapshot.dataset)]
        pairs = (part for pair in learnt.items() for part in pair)
        await self._redis.eval(_LEARN, len(names), *names, snapshot.id, time.time(), *pairs)

    async def _write(self, batch: Any, snapshot: Snapshot, columns: dict[str, bytes]) -> None:
        known = await batch.exists(_snapshot(snapshot.id))
        batch.multi()
        fields = {"owner": snapshot.owner, "origin": snapshot.origin}
        if not known:
            batch.hset(_snapshot(snapshot.id), mapping={**fields, "dataset": snapshot.dataset})
            for name, column in columns.items():
                for start in range(0, len(column), _PART_BYTES):
                    batch.rpush(_snapshot(snapshot.id, name), column[start : start + _PART_BYTES])
        batch.sadd(f"{PREFIX}:datasets", snapshot.dataset)
        batch.hset(_dataset(snapshot.dataset), mapping={**fields, "latest": snapshot.id})
        batch.zadd(_uses(snapshot.dataset), {snapshot.id: time.time()})

    async def _drop(self, dataset: str, snapshot_id: str) -> None:
        columns = (_snapshot(snapshot_id, name) for name in (*COLUMNS, "keys"))
        names = [_dataset(dataset), _uses(dataset), _snapshot(snapshot_id), *columns]
        await self._redis.eval(_DROP, len(names), *names, snapshot_id)
        self._listings.pop(snapshot_id, None)

    def _remember(self, snapshot_id: str, listing: Listing) -> None:
        self._listings[snapshot_id] = listing
        self._listings.move_to_end(snapshot_id)
        if len(self._listings) > _LISTINGS_IN_MEMORY:
            self._listings.popitem(last=False)


def _dataset(dataset: str) -> str:
    return f"{PREFIX}:dataset:{dataset}"


def _uses(dataset: str) -> str:
    return f"{_dataset(dataset)}:snapshots"


def _snapshot(snapshot_id: str, *column: str) -> str:
    return ":".join((PREFIX, "snapshot", snapshot_id, *column))
