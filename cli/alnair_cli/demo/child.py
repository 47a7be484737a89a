"""A child process that ends with its `with` block, and whose failure is one line."""

import re
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from subprocess import Popen

from alnair.errors import AlnairError
from alnair_cli import lifetime
from alnair_cli.demo import interrupts

END_TIMEOUT_S = 15  # longer than `alnair up` gives its own children

_EXCEPTION = re.compile(r"[\w.]*(Error|Exception|Failed)\b")


def python(module: str, *arguments: object) -> list[str]:
    # Without -P, a file in the current folder could stand in for a module.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def alnair(*arguments: object) -> list[str]:
    return python("alnair_cli", *arguments)


class Child:
    def __init__(self, name: str, process: Popen[bytes], output: Path, errors: Path) -> None:
        self._name = name
        self._process = process
        self._output = output
        self._errors = errors

    def lines(self) -> list[str]:
        """Return the whole lines on its standard output so far."""
        return self._output.read_text(errors="replace").split("\n")[:-1]

    def check_running(self) -> None:
        if self._process.poll() is not None:
            raise self._failure()

    def wait_until(self, condition: Callable[[], object], timeout_s: float) -> None:
        """Wait for something that it should bring about."""
        if not interrupts.wait_until(
            lambda: self._process.poll() is not None or condition(), timeout_s
        ):
            raise AlnairError(f"{self._name} hangs: gave up after {timeout_s:.0f} s")
        if not condition():
            raise self._failure()

    def finish(self, timeout_s: float) -> list[str]:
        """Wait for it to succeed, and return its lines."""
        self.wait_until(lambda: self._process.poll() == 0, timeout_s)
        return self.lines()

    def _failure(self) -> AlnairError:
        status = self._process.returncode
        lines = self._errors.read_text(errors="replace").strip().splitlines()
        # PyTorch follows an exception with advice, and `alnair record` with its own last words.
        causes = list(filter(_EXCEPTION.match, lines)) or lines or ["it said nothing"]
        cause = causes[-1].removeprefix("alnair: ")
        number = -status if status < 0 else status - 128
        if number in signal.valid_signals():
            cause = f"{signal.strsignal(number)}, after: {cause}"
        return AlnairError(f"{self._name} ended with status {status}: {cause}")


@contextmanager
def started(name: str, command: Sequence[str], variables: Mapping[str, str]) -> Iterator[Child]:
    """Run `command` with exactly these variables. It writes to files, which never fill up."""
    with (
        tempfile.NamedTemporaryFile(prefix="alnair-output-") as output,
        tempfile.NamedTemporaryFile(prefix="alnair-errors-") as errors,
    ):
        process = lifetime.spawn(command, env=variables, stdout=output, stderr=errors)
        try:
            yield Child(name, process, Path(output.name), Path(errors.name))
        finally:
            lifetime.end([process], END_TIMEOUT_S)
