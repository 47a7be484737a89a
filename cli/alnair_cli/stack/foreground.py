"""One stack's life in its state folder, from taking the folder to leaving it."""

import fcntl
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alnair.errors import AlnairError
from alnair.files import write_atomically
from alnair.settings import ClientSettings, default_state
from alnair_cli.output import say
from alnair_cli.stack.ownership import refuse_foreign_files
from alnair_cli.stack.plan import plan
from alnair_cli.stack.supervisor import supervise


def run_stack(state: Path, cache_size_bytes: int, simulate_gpu: bool) -> None:
    with _owning(state):
        stack = plan(state, cache_size_bytes, simulate_gpu)
        stopping = threading.Event()
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda *_: stopping.set())
        supervise(stack.children, stopping, lambda: _announce(state, stack.clients, simulate_gpu))


@contextmanager
def _owning(state: Path) -> Iterator[None]:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    refuse_foreign_files(state)
    with (state / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlnairError(
                f"Alnair already runs in {state}: use that one, or give another --state"
            ) from None
        (state / "env").unlink(missing_ok=True)  # its presence means that the stack is healthy
        try:
            yield
        finally:
            (state / "env").unlink(missing_ok=True)


def _announce(state: Path, clients: ClientSettings, simulated: bool) -> None:
    lines = (f"{name}={value}\n" for name, value in clients.variables().items())
    write_atomically(state / "env", "".join(lines))
    say(f"ready{' with a simulated GPU' if simulated else ''}; Ctrl-C stops it")
    say(f"metrics are at {clients.metrics_url}, and logs in {state / 'logs'}")
    if state != default_state():
        say(f"to use it, set ALNAIR_STATE={state}")
