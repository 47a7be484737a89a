"""The C reader, against replies that the test writes."""

import socket
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alnair.data import hits
from alnair.data.formats import KEY_BYTES

values = st.lists(st.none() | st.binary(min_size=1, max_size=40), min_size=1, max_size=8)


def reply_to(blobs):
    lines = (b"$-1\r\n" if blob is None else b"$%d\r\n%b\r\n" % (len(blob), blob) for blob in blobs)
    return b"*%d\r\n" % len(blobs) + b"".join(lines)


def read(blobs, reply, step_bytes=2**20, hang_up=True):
    """Ask for `blobs`, of which None is a miss, and return what the reader makes of `reply`."""
    sizes = np.array([len(blob or b"missing") for blob in blobs])
    keys = np.full((len(blobs), KEY_BYTES), ord("{"), np.uint8)
    buffer = np.zeros(sizes.sum(), np.uint8)
    ours, theirs = socket.socketpair()

    def answer():
        for start in range(0, len(reply), step_bytes):
            theirs.sendall(reply[start : start + step_bytes])
        if hang_up:
            theirs.shutdown(socket.SHUT_WR)

    with ours, theirs:
        (server := threading.Thread(target=answer)).start()
        try:
            missed = hits.mget(ours, keys, sizes, np.arange(len(blobs)), buffer)
        finally:
            server.join()
    parts = np.split(buffer, sizes.cumsum()[:-1])
    return [None if miss else part.tobytes() for miss, part in zip(missed, parts, strict=True)]


@given(values, st.integers(1, 64))
def test_a_reply_is_read_however_it_is_split(blobs, step_bytes):
    assert read(blobs, reply_to(blobs), step_bytes) == blobs


@given(values, st.data())
def test_a_truncated_reply_is_an_error(blobs, data):
    reply = reply_to(blobs)
    with pytest.raises(ConnectionResetError):
        read(blobs, reply[: data.draw(st.integers(0, len(reply) - 1))])


@pytest.mark.parametrize(
    "reply",
    [
        b"-NOAUTH Authentication required, which makes for a long line.\r\n",
        b"*2\r\n$3\r\nabc\r\n$-1\r\n",
        b"*1\r\n$2\r\nab\r\n",
        b"*1\r\n$4\r\nabcd\r\n",
        b"*1\r\n$3\r\nabcde",
        b"*1\r\n$\r\n",
        b"*1\r\n$3\r\nabc\r\n+more",
    ],
)
def test_a_reply_of_another_shape_is_an_error(reply):
    with pytest.raises(OSError, match=r"Protocol error|Bad message"):
        read([b"abc"], reply)


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setattr(hits, "TIMEOUT_S", 0.01)
    with pytest.raises(TimeoutError):
        read([b"abc"], b"*1\r\n", hang_up=False)
