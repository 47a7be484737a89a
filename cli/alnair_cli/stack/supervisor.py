"""Start a stack's processes, and start again any that dies."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from alnair.errors import AlnairError
from alnair_cli import lifetime
from alnair_cli.output import say

START_TIMEOUT_S = 120.0
POLL_S = 0.1
MAX_BACKOFF_S = 10.0


class Child:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        variables: Mapping[str, str],
        logs: Path,
        is_ready: Callable[[], bool] = lambda: True,
    ) -> None:
        self.name = name
        self.is_ready = is_ready
        self.log = logs / f"{name}.log"
        self._command = command
        self._environment = {**os.environ, **variables}
        self._backoff_s = 0.0
        self._restart_at: float | None = None

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = lifetime.spawn(
                self._command, env=self._environment, stdout=log, stderr=subprocess.STDOUT
            )
        self._started_at = time.monotonic()
        self._restart_at = None

    def revive(self) -> None:
        """Restart it if it has died: at once the first time, then ever more slowly."""
        if self.process.poll() is None:
            return
        now = time.monotonic()
        if self._restart_at is None:
            say(f"the {self.name} ended with status {self.process.returncode}: see {self.log}")
            if now - self._started_at > MAX_BACKOFF_S:
                self._backoff_s = 0.0
            self._restart_at = now + self._backoff_s
            self._backoff_s = min(2 * self._backoff_s + POLL_S, MAX_BACKOFF_S)
        if now >= self._restart_at:
            self.start()

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return lines[-1].removeprefix("alnair: ") if lines else "it said nothing"


def supervise(
    children: Sequence[Child], stopping: threading.Event, on_ready: Callable[[], None]
) -> None:
    started = []
    try:
        for child in children:
            child.start()
            started.append(child)
        if _await_readiness(children, stopping):
            on_ready()
        while not stopping.wait(POLL_S):
            for child in children:
                child.revive()
    finally:
        lifetime.end(child.process for child in started)


def _await_readiness(children: Sequence[Child], stopping: threading.Event) -> bool:
    deadline = time.monotonic() + START_TIMEOUT_S
    waiting = list(children)
    while waiting and not stopping.wait(POLL_S):
        for child in children:
            if child.process.poll() is not None:
                raise AlnairError(f"the {child.name} did not start: {child.last_words()}")
        if time.monotonic() > deadline:
            raise AlnairError(f"the {waiting[0].name} is not healthy: see {waiting[0].log}")
        waiting = [child for child in waiting if not child.is_ready()]
    return not waiting
