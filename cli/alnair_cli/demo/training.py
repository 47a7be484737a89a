"""One user trains on their own copy of the images, and the cache says what it then holds."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from alnair.cache.v1.cache_pb2 import GetStatsRequest
from alnair.cache.v1.cache_pb2_grpc import CacheServiceStub
from alnair.rpc.client import Connection
from alnair_cli.demo.child import Child, alnair, python, started
from alnair_cli.demo.own_stack import Stack
from alnair_cli.output import say

REPORT_TIMEOUT_S = 120


@dataclass(frozen=True)
class Training:
    user: str
    accuracy_percent: float
    held_out_count: int
    epoch_count: int
    cold_read_s: float
    warm_read_s: float
    cold_epoch_s: float
    warm_epoch_s: float


@dataclass(frozen=True)
class Storage:
    logical_bytes: int
    stored_bytes: int
    saved_bytes: int
    origin_reads: int


def train(stack: Stack, user: str, folder: Path, recording: Path | None = None) -> Training:
    command = python("alnair_cli.demo.training_job", folder)
    if recording:
        command = alnair("record", "--name", f"demo-{user}", "--output", recording, "--", *command)
    say(f"{user} trains a small CNN{', under `alnair record`' if recording else ''}")
    with started(f"{user}'s training", command, stack.variables_of(user)) as job:
        reads_s: list[float] = []
        epochs_s: list[float] = []
        while "epoch_s" in (report := _await_report(job, len(epochs_s))):
            reads_s.append(report["read_s"])
            epochs_s.append(report["epoch_s"])
            say(f"  epoch {len(epochs_s)} took {epochs_s[-1]:.2f} s")
        job.finish(REPORT_TIMEOUT_S)
    return Training(
        user,
        accuracy_percent=report["accuracy_percent"],
        held_out_count=report["held_out_count"],
        epoch_count=len(epochs_s),
        cold_read_s=reads_s[0],
        warm_read_s=median(reads_s[1:]),
        cold_epoch_s=epochs_s[0],
        warm_epoch_s=median(epochs_s[1:]),
    )


def storage(stack: Stack) -> Storage:
    """Ask as the stack's owner: a user's token would show only that user's copy."""
    with Connection("cache", CacheServiceStub, stack.settings) as cache:
        stats = cache.call(cache.stub.GetStats, GetStatsRequest())
    saved_bytes = stats.logical_bytes - stats.stored_bytes
    return Storage(stats.logical_bytes, stats.stored_bytes, saved_bytes, stats.origin_reads)


def _await_report(job: Child, index: int) -> Any:
    job.wait_until(lambda: len(job.lines()) > index, REPORT_TIMEOUT_S)
    return json.loads(job.lines()[index])
