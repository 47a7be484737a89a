"""Read blobs straight from Redis. Whatever goes wrong here is only a miss."""

import codecs
import ctypes
import logging
import os
import socket
import time
import weakref
from functools import cache
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import numpy as np
from numpy.typing import NDArray

from alnair.installation import native_path

TIMEOUT_S = 5
_REST_AFTER_TIMEOUT_S = 30

log = logging.getLogger("alnair")

# Connecting would import this on a reader thread, and a fork then would inherit the import's lock.
codecs.lookup("idna")


class BlobReader:
    """Safe to share between threads, to inherit through a fork, and to pickle."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._idle: list[socket.socket] = []
        self._pid = os.getpid()
        self._resting_until_s = 0.0
        self._warned = False
        weakref.finalize(self, _close_all, self._idle)

    def __reduce__(self) -> tuple[Any, ...]:
        return BlobReader, (self._url,)

    def read(
        self,
        keys: NDArray[np.uint8],
        sizes: NDArray[np.int64],
        files: NDArray[np.int64],
        buffer: NDArray[np.uint8],
    ) -> NDArray[np.bool_]:
        """Lay the files end to end in `buffer`, and return which of them are still missing."""
        if time.monotonic() >= self._resting_until_s:
            try:
                return self._read(keys, sizes, files, buffer)
            except OSError as error:
                self._note(error)
        return np.ones(len(files), np.bool_)

    def _read(self, *columns: NDArray[Any]) -> NDArray[np.bool_]:
        connection = self._borrow()
        try:
            missed = mget(connection, *columns)
        except BaseException:
            connection.close()  # part of a reply may be left in it
            raise
        self._idle.append(connection)
        return missed

    def _borrow(self) -> socket.socket:
        if self._pid != os.getpid():
            _close_all(self._idle)  # the parent goes on using them
            self._pid = os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return _connect(self._url)

    def _note(self, error: OSError) -> None:
        _close_all(self._idle)  # if Redis restarted, each of them would fail in turn
        if isinstance(error, TimeoutError):
            self._resting_until_s = time.monotonic() + _REST_AFTER_TIMEOUT_S
        if not self._warned:
            self._warned = True
            log.warning("alnair: Redis failed (%s); reading through the cache service", error)


def mget(
    connection: socket.socket,
    keys: NDArray[np.uint8],
    sizes: NDArray[np.int64],
    files: NDArray[np.int64],
    buffer: NDArray[np.uint8],
) -> NDArray[np.bool_]:
    """Call mget.c. The arrays are contiguous, the files in range, and the buffer fits them."""
    missed = np.empty(len(files), np.bool_)
    error = _native_mget()(
        connection.fileno(),
        int(TIMEOUT_S * 1000),
        keys.ctypes.data,
        sizes.ctypes.data,
        files.ctypes.data,
        len(files),
        buffer.ctypes.data,
        missed.ctypes.data,
    )
    if error:
        raise OSError(error, os.strerror(error))
    return missed


@cache
def _native_mget() -> Any:
    function = ctypes.CDLL(str(native_path("libmget.so"))).alnair_mget
    number, pointer, count = ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t
    function.argtypes = (number, number, pointer, pointer, pointer, count, pointer, pointer)
    return function


def _connect(url: str) -> socket.socket:
    parts = urlsplit(url)
    connection = socket.create_connection((parts.hostname, parts.port or 6379), TIMEOUT_S)
    try:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if parts.password:
            _log_in(connection, parts.username or "default", parts.password)
    except BaseException:
        connection.close()
        raise
    return connection


def _log_in(connection: socket.socket, user: str, password: str) -> None:
    words = (b"AUTH", unquote_to_bytes(user), unquote_to_bytes(password))
    connection.sendall(b"*3\r\n" + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words))
    with connection.makefile("rb") as replies:
        if replies.readline(256) != b"+OK\r\n":
            raise PermissionError("it did not accept ALNAIR_BLOB_READER_URL's user")


def _close_all(connections: list[socket.socket]) -> None:
    # Each is popped, so that none is closed in the hands of a thread that has just borrowed it.
    while True:
        try:
            connections.pop().close()
        except IndexError:
            return
