"""Child processes that never outlive the command that started them."""

import ctypes
import signal
import subprocess
import time
from collections.abc import Iterable, Sequence
from typing import Any

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def spawn(command: Sequence[str], **options: Any) -> "subprocess.Popen[Any]":
    """Start a child that Ctrl-C does not reach, and that gets SIGTERM if we are killed."""
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
        **options,
    )


def end(processes: Iterable["subprocess.Popen[Any]"], timeout_s: float = 10) -> None:
    """Ask all to stop, and kill those that have not when the time is up."""
    processes = list(processes)
    deadline = time.monotonic() + timeout_s
    for process in processes:
        process.terminate()
        process.send_signal(signal.SIGCONT)
    for process in processes:
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
