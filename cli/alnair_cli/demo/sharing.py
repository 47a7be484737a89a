"""Two jobs share one GPU, and something other than Alnair says what each received."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from alnair.simulator import Account
from alnair_cli.demo import interrupts
from alnair_cli.demo.child import Child, alnair, python, started
from alnair_cli.demo.gpu_choice import Gpu
from alnair_cli.demo.own_stack import Stack
from alnair_cli.demo.throughput import steps_per_s
from alnair_cli.output import say

GUARANTEES_PERCENT = (30, 70)
SIMULATED_KERNELS_US = (2000, 200)  # time slices alone would split the GPU evenly
MEMORY_CAP_BYTES = 3 * 2**29
NEEDED_BYTES = MEMORY_CAP_BYTES * len(GUARANTEES_PERCENT)

START_TIMEOUT_S = 60
SETTLING_S = 2  # the first bucketful is free, and the scheduler calibrates over a second
WINDOW_S = 5
JOB_S = 2 * START_TIMEOUT_S + SETTLING_S + WINDOW_S


@dataclass(frozen=True)
class Share:
    job: str
    granted_percent: float
    received_percent: float
    simulated: bool


def share(stack: Stack, gpu: Gpu) -> list[Share]:
    return _share_simulated(stack, gpu) if gpu.simulated else _share_real(stack, gpu)


def _share_simulated(stack: Stack, gpu: Gpu) -> list[Share]:
    """Read the device's own account of each process."""
    programs = [
        python("alnair_cli.demo.simulated_job", "--kernel-us", kernel_us, "--seconds", JOB_S)
        for kernel_us in SIMULATED_KERNELS_US
    ]
    account = Account(stack.state / "simulated-gpu")
    with _tenants(stack, gpu, programs) as jobs:
        pids = [int(job.lines()[0]) for job in jobs]
        before_ns = [account.busy_ns(pid) for pid in pids]
        began_s, ended_s = _window(jobs)
        used_ns = [account.busy_ns(pid) - ns for pid, ns in zip(pids, before_ns, strict=True)]
    rows = zip(SIMULATED_KERNELS_US, GUARANTEES_PERCENT, used_ns, strict=True)
    return [
        Share(f"{kernel_us / 1000:g} ms kernels", granted, ns / 1e7 / (ended_s - began_s), True)
        for kernel_us, granted, ns in rows
    ]


def _share_real(stack: Stack, gpu: Gpu) -> list[Share]:
    """Compare work done with a solo run: in a container, NVML's pids are not ours."""
    program = python("alnair_cli.demo.pytorch_job", "--seconds", JOB_S)
    say("timing a PyTorch job alone, without Alnair")
    variables = {**stack.variables, "CUDA_VISIBLE_DEVICES": gpu.uuid}
    with started("the solo job", program, variables) as solo:
        _settle([solo])
        solo_speed = steps_per_s(solo, *_window([solo]))
    with _tenants(stack, gpu, [program] * len(GUARANTEES_PERCENT)) as jobs:
        window = _window(jobs)
        return [
            Share("PyTorch matmul", granted, 100 * steps_per_s(job, *window) / solo_speed, False)
            for job, granted in zip(jobs, GUARANTEES_PERCENT, strict=True)
        ]


@contextmanager
def _tenants(stack: Stack, gpu: Gpu, programs: Sequence[list[str]]) -> Iterator[list[Child]]:
    split = "/".join(map(str, GUARANTEES_PERCENT))
    say(f"two jobs share the {'simulated GPU' if gpu.simulated else gpu.name} {split}")
    with ExitStack() as running:
        jobs = []
        for percent, program in zip(GUARANTEES_PERCENT, programs, strict=True):
            flags = ("--compute", percent, "--memory", MEMORY_CAP_BYTES, "--gpu", gpu.uuid)
            job = started(
                f"the {percent}% job", alnair("run", *flags, "--", *program), stack.variables
            )
            jobs.append(running.enter_context(job))
        _settle(jobs)
        yield jobs


def _settle(jobs: Sequence[Child]) -> None:
    for job in jobs:
        job.wait_until(job.lines, START_TIMEOUT_S)
    interrupts.sleep(SETTLING_S)


def _window(jobs: Sequence[Child]) -> tuple[float, float]:
    began_s = time.monotonic()
    interrupts.sleep(WINDOW_S)
    for job in jobs:
        job.check_running()
    return began_s, time.monotonic()
