"""One stack's life in its state folder, from taking the folder to leaving it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alnair.files import sole_use, write_atomically
from alnair.settings import ClientSettings, default_state
from alnair_cli import lifetime
from alnair_cli.output import say
from alnair_cli.stack.ownership import refuse_foreign_files
from alnair_cli.stack.plan import plan
from alnair_cli.stack.supervisor import supervise


def run_stack(state: Path, cache_size_bytes: int, simulate_gpu: bool) -> None:
    with _owning(state):
        stack = plan(state, cache_size_bytes, simulate_gpu)
        stopping = threading.Event()
        lifetime.on_stop(lambda _: stopping.set())
        supervise(stack.children, stopping, lambda: _announce(state, stack.clients, simulate_gpu))


@contextmanager
def _owning(state: Path) -> Iterator[None]:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    refuse_foreign_files(state)
    refusal = f"Alnair already runs in {state}: use that one, or give another --state"
    with sole_use(state / "lock", refusal):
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
