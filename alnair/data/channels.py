"""Connections to the cache service that survive a fork.

A child's gRPC calls fail at random if its parent had one in flight. So a fork waits for the calls
that are under way, holds back new ones, and leaves the child no channel to inherit.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from alnair.cache.v1.cache_pb2_grpc import CacheServiceStub
from alnair.rpc.client import Connection
from alnair.settings import ClientSettings


class _Channels:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._open: dict[tuple[object, object], Connection[CacheServiceStub]] = {}
        self._calls = 0
        self._forks = 0

    @contextmanager
    def connect(self, settings: ClientSettings) -> Iterator[Connection[CacheServiceStub]]:
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            if (key := (settings.cache, settings.token)) not in self._open:
                self._open[key] = Connection("cache", CacheServiceStub, settings)
            self._calls += 1
        try:
            yield self._open[key]
        finally:
            with self._changed:
                self._calls -= 1
                self._changed.notify_all()

    def pause(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._calls)
            while self._open:
                self._open.popitem()[1].close()

    def resume(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


_channels = _Channels()
os.register_at_fork(
    before=_channels.pause, after_in_parent=_channels.resume, after_in_child=_channels.reset
)
connect = _channels.connect
