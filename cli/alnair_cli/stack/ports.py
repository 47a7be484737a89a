"""Loopback ports to listen on."""

import socket
from collections.abc import Iterable
from contextlib import ExitStack


def free_ports(preferred: Iterable[int]) -> list[int]:
    """Return each preferred port, or any free one in place of one that is taken or is 0."""
    ports = []
    with ExitStack() as held:  # held together, so that no two are the same
        for port in preferred:
            try:
                listener = socket.create_server(("127.0.0.1", port))
            except OSError:
                listener = socket.create_server(("127.0.0.1", 0))
            ports.append(held.enter_context(listener).getsockname()[1])
    return ports
