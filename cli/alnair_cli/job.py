"""Run the user's command as if we were not there: same streams, signals and exit status."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

import typer

from alnair_cli.output import say

_PASSED_ON = {
    signal.SIGALRM,
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
_AWAITED = {*_PASSED_ON, signal.SIGCHLD}
_SENT_BY_THE_TERMINAL = 0x80  # SI_KERNEL


class Job:
    """Make it before any thread starts: threads inherit the signal mask that `wait` relies on."""

    def __init__(self, command: Sequence[str]) -> None:
        self.command = list(command)
        self._users_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, the status would be lost

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self, environment: Mapping[str, str]) -> None:
        """Start the command with these variables added, or exit as a shell would."""
        if signal.SIGINT in signal.sigpending():
            raise typer.Exit(128 + signal.SIGINT)
        try:
            self._process = subprocess.Popen(
                self.command,
                env={**os.environ, **environment},
                close_fds=False,  # ours close on exec; the user's, as in `<(...)`, must pass
                preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, self._users_mask),
            )
        except FileNotFoundError:
            say(f"there is no command {self.command[0]!r}: check its name and PATH")
            raise typer.Exit(127) from None
        except OSError as error:
            say(f"cannot run {self.command[0]!r}: {error.strerror}")
            raise typer.Exit(126) from None

    def wait(self) -> int:
        """Pass signals on until the command ends, and return its status as a shell gives it."""
        while (status := self._process.poll()) is None:
            received = signal.sigtimedwait(_AWAITED, 1.0)
            if received is None or received.si_signo == signal.SIGCHLD:
                continue
            # Ctrl-C reaches the whole foreground group; a second one would cut a clean-up short.
            if received.si_code != _SENT_BY_THE_TERMINAL or received.si_signo == signal.SIGHUP:
                self._process.send_signal(received.si_signo)
        return status if status >= 0 else 128 - status
