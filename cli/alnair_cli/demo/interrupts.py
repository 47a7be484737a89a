"""Ctrl-C and its kin, put off until the next wait.

An exception at an arbitrary moment could lose a child that has just started, or cut a clean-up
short. So a signal is only noted, and every wait and long loop asks whether one has come.
"""

import time
from collections.abc import Callable

from alnair_cli import lifetime

_POLL_S = 0.05
_received: list[int] = []


def defer() -> None:
    lifetime.on_stop(_received.append)


def check() -> None:
    """Exit, through every `finally`, if a signal has come."""
    if _received:
        raise SystemExit(128 + _received[0])


def wait_until(condition: Callable[[], object], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while True:
        check()
        if condition():
            return True
        if (left_s := deadline - time.monotonic()) <= 0:
            return False
        time.sleep(min(left_s, _POLL_S))


def sleep(duration_s: float) -> None:
    wait_until(lambda: False, duration_s)
