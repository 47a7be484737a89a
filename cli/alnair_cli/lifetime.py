"""Child processes that never outlive the command that started them."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

# A step between us and the child, since doing this in `preexec_fn` takes a real fork, and gRPC's
# fork handlers now and then hang the child.
_TIE_TO_PARENT = """
import ctypes, os, signal, sys
PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
if os.getppid() == int(sys.argv[1]):
    os.execvp(sys.argv[2], sys.argv[2:])
"""


def spawn(command: Sequence[str], **options: Any) -> "subprocess.Popen[Any]":
    """Start a child that Ctrl-C does not reach, and that gets SIGTERM if we are killed."""
    tied = [sys.executable, "-I", "-S", "-c", _TIE_TO_PARENT, str(os.getpid()), *command]
    return subprocess.Popen(tied, stdin=subprocess.DEVNULL, start_new_session=True, **options)


def on_stop(handler: Callable[[int], None]) -> None:
    """Call `handler` with each signal that asks us to stop, in place of dying from it."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda received, _: handler(received))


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
