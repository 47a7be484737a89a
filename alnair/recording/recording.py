"""Record one job: one thread samples it into a local log, and another sends that log on.

With the log between them, a recorder that is slow or away costs no sample and no memory.
"""

import secrets
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from alnair.errors import AlnairError, UnavailableError
from alnair.recorder.v1.recorder_pb2 import Run
from alnair.recording.features import FEATURES
from alnair.recording.log import SampleLog
from alnair.recording.sampler import Sampler
from alnair.recording.uploader import Uploader
from alnair.scheduler.v1.scheduler_pb2 import Tenant

INTERVAL_S = 1.0
PATIENCE_S = 5.0  # at the end, for a recorder that is starting again


class Recording:
    """Making one fails if the recorder does not take the run. Later faults go to `warn`."""

    def __init__(
        self, name: str, tenant: Tenant | None, in_container: bool, warn: Callable[[str], None]
    ) -> None:
        self._warn = warn
        self._warnings: set[str] = set()
        self._stopping = threading.Event()
        self._sampled = threading.Event()
        self._threads: list[threading.Thread] = []
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="alnair-record-"))
            self._sampler = stack.enter_context(closing(Sampler(tenant, in_container)))
            self.log = SampleLog.create(Path(folder, "samples.log"), self._describe(name))
            self._uploader = stack.enter_context(closing(Uploader(self.log)))
            self._uploader.send()
            self._resources = stack.pop_all()

    def start(self, job_pid: int) -> None:
        self._threads = [
            threading.Thread(target=self._keep_sampling, args=[job_pid], daemon=True),
            threading.Thread(target=self._keep_sending, daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Take the last sample."""
        self._stopping.set()
        self._sampled.set()
        for thread in self._threads:
            thread.join()

    def finish(self, exit_status: int) -> Run:
        """Send what is left, and return the run as the recorder has stored it."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            try:
                return self._uploader.finish(exit_status)
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def close(self) -> None:
        self._resources.close()

    def _describe(self, name: str) -> Run:
        run = Run(
            id=secrets.token_hex(16),
            name=name,
            simulated=self._sampler.simulated,
            features=(feature.message() for feature in FEATURES),
        )
        run.start_time.FromNanoseconds(self._sampler.start_ns)
        return run

    def _keep_sampling(self, job_pid: int) -> None:
        start = time.monotonic()
        self._sample(job_pid)
        while not self._stopping.wait(INTERVAL_S - (time.monotonic() - start) % INTERVAL_S):
            self._sample(job_pid)
        self._sample(job_pid)

    def _sample(self, job_pid: int) -> None:
        try:
            self.log.append([self._sampler.sample(job_pid)])
        except OSError as error:
            self._warn_once(f"samples are lost: cannot write {self.log.path}: {error.strerror}")
        self._sampled.set()

    def _keep_sending(self) -> None:
        while not self._stopping.is_set():
            try:
                self._uploader.send()
            except (AlnairError, OSError) as error:
                self._warn_once(f"keeping samples to send later, since {error}")
            self._sampled.wait(INTERVAL_S)
            self._sampled.clear()

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            self._warn(warning)
