"""A scheduler on a fresh simulated GPU, and jobs to run on it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from alnair import simulator
from alnair_cli import lifetime
from alnair_cli.stack.health import is_serving
from alnair_cli.stack.ports import free_ports

ALNAIR = [sys.executable, "-m", "alnair_cli"]
PROGRAMS = Path(__file__).parents[2] / "build/plain/libintercept/tests"

Shape = Mapping[str, int]  # the arguments of libintercept/tests/workload.c


class Job:
    """A workload that has made its context, and waits to be told to go."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert self.process.stdout
        lines = []
        while not (line := self.process.stdout.readline()).strip().isdigit():
            lines.append(line)
            if not line:
                sys.exit(f"a job did not start: {''.join(lines)}")
        self.pid = int(line)

    def go(self) -> None:
        assert self.process.stdin
        print(file=self.process.stdin, flush=True)

    def steps_per_s(self) -> float:
        steps, seconds = self.process.communicate()[0].split()
        return int(steps) / float(seconds)


class Rig:
    def __init__(self, folder: Path, settings: Mapping[str, int]) -> None:
        self.account = simulator.Account(folder / "gpu")
        self.jobs: list[Job] = []
        address = f"127.0.0.1:{free_ports([0])[0]}"
        self.environment = {
            **os.environ,
            **simulator.environment(folder / "gpu", **settings),
            "ALNAIR_STATE": str(folder),
            "ALNAIR_LISTEN": address,
            "ALNAIR_SCHEDULER": address,
        }
        command = [*ALNAIR, "serve", "scheduler"]
        self.scheduler = lifetime.spawn(command, env=self.environment, stderr=subprocess.DEVNULL)
        while not is_serving(address):
            if self.scheduler.poll() is not None:
                sys.exit("the scheduler did not start: try `alnair serve scheduler`")
            time.sleep(0.05)

    def job(self, shape: Shape, compute: int | None, limit: int | None = None) -> Job:
        """Prepare a job under that share, or without Alnair if there is none."""
        command = [str(PROGRAMS / "workload"), "wait=1", *(f"{k}={v}" for k, v in shape.items())]
        self.jobs.append(Job(under(compute, limit, command), self.environment))
        return self.jobs[-1]

    def end_jobs(self) -> None:
        lifetime.end(job.process for job in self.jobs)
        self.jobs.clear()


def under(compute: int | None, limit: int | None, command: Sequence[str]) -> list[str]:
    if compute is None:
        return list(command)
    flags = ["--compute", str(compute), "--compute-limit", str(limit or compute)]
    return [*ALNAIR, "run", *flags, "--", *command]


@contextmanager
def rig(**settings: int) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder:
        made = Rig(Path(folder), settings)
        try:
            yield made
        finally:
            made.end_jobs()
            lifetime.end([made.scheduler])
