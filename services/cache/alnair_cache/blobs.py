"""The disposable Redis. Whatever goes wrong in it is only a miss."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import structlog
from redis import RedisError

from alnair.data.formats import CHUNK_BYTES, chunk_keys, windows

log = structlog.get_logger()

_KEY_OVERHEAD_BYTES = 96  # about what Redis spends on a key besides its value


def admit(blobs: Mapping[bytes, bytes], free_bytes: int) -> dict[bytes, bytes]:
    """Return the blobs that fit. None is pushed out for them: under a shuffle, that thrashes."""
    admitted = {}
    for key, content in blobs.items():
        if (cost_bytes := len(content) + _KEY_OVERHEAD_BYTES) <= free_bytes:
            admitted[key] = content
            free_bytes -= cost_bytes
    return admitted


class BlobStore:
    def __init__(self, redis: Any, size_bytes: int) -> None:
        self._redis = redis
        self._size_bytes = size_bytes
        self._admitting = asyncio.Lock()  # or two batches would both be given the same room
        self._has_been_full = False

    async def load(self, sizes: Mapping[bytes, int]) -> dict[bytes, bytes]:
        """Return, by key, those of the blobs that are there whole."""
        chunks: dict[bytes, bytes | None] = {}
        wanted = (chunk for key, size in sizes.items() for chunk in _chunk_sizes(key, size))
        with _only_a_miss():
            for window in windows(wanted, lambda chunk: chunk[1]):
                names = [name for name, _ in window]
                chunks.update(zip(names, await self._redis.mget(names), strict=True))
        blobs = {
            key: b"".join(chunks.get(name) or b"" for name in chunk_keys(key, size))
            for key, size in sizes.items()
        }
        return {key: content for key, content in blobs.items() if len(content) == sizes[key]}

    async def store(self, blobs: Mapping[bytes, bytes]) -> None:
        with _only_a_miss():
            async with self._admitting:
                admitted = admit(blobs, await self._free_bytes())
                if len(admitted) < len(blobs):
                    self._warn_once_of_no_room()
                chunks = (chunk for blob in admitted.items() for chunk in _chunks(*blob))
                for window in windows(chunks, lambda chunk: len(chunk[1])):
                    await self._redis.mset(dict(window))

    async def holds(self, blobs: Sequence[tuple[bytes, int]]) -> list[bool]:
        """Say of each key and size whether its last chunk, the last to be written, is there."""
        batch = self._redis.pipeline(transaction=False)
        for key, size_bytes in blobs:
            batch.exists(chunk_keys(key, size_bytes)[-1])
        return [bool(count) for count in await batch.execute()]

    def _warn_once_of_no_room(self) -> None:
        if not self._has_been_full:
            self._has_been_full = True
            log.warning(
                "the cache is full, so files pass through unstored: "
                "raise --cache-size or ALNAIR_CACHE_SIZE",
                size_bytes=self._size_bytes,
            )

    async def _free_bytes(self) -> int:
        memory = await self._redis.info("memory")
        not_blobs_bytes = memory["used_memory_startup"] + memory["mem_clients_normal"]
        return self._size_bytes - max(int(memory["used_memory"] - not_blobs_bytes), 0)


def _chunk_sizes(key: bytes, size_bytes: int) -> Iterator[tuple[bytes, int]]:
    for number, name in enumerate(chunk_keys(key, size_bytes)):
        yield name, min(size_bytes - number * CHUNK_BYTES, CHUNK_BYTES)


def _chunks(key: bytes, content: bytes) -> Iterator[tuple[bytes, bytes]]:
    for number, name in enumerate(chunk_keys(key, len(content))):
        yield name, content[number * CHUNK_BYTES : (number + 1) * CHUNK_BYTES]


@contextmanager
def _only_a_miss() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        log.warning("the blob store failed; misses pass through", reason=str(error))
