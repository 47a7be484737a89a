"""A scheduler and one GPU, on which programs run with the library or without it."""

import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from alnair.errors import AlnairError
from alnair.scheduler.client import connect
from alnair.scheduler.v1.scheduler_pb2 import ListTenantsRequest
from alnair_cli.demo import interrupts
from alnair_cli.demo.child import Child, alnair, python, started
from alnair_cli.demo.gpu_choice import free_gpu
from alnair_cli.demo.own_stack import Stack, plain_variables
from alnair_cli.stack.health import is_serving
from alnair_cli.stack.ports import free_ports
from benchmarks.gpu_check.meter import Meter

MEMORY_CAP_BYTES = 2 * 2**30
SCHEDULER_TIMEOUT_S = 20
ALLOCATORS = {
    "native": "backend:native",
    "expandable": "expandable_segments:True",
    "cudaMallocAsync": "backend:cudaMallocAsync",
}

Program = Callable[[str, str], list[str]]  # the command for a program's name and its argument


def pytorch_program(name: str, argument: str) -> list[str]:
    return python(f"benchmarks.gpu_check.programs.{name}", argument)


@dataclass(frozen=True)
class Share:
    guarantee_percent: int
    limit_percent: int | None = None

    def flags(self) -> list[object]:
        limit = self.limit_percent or self.guarantee_percent
        return ["--compute", self.guarantee_percent, "--compute-limit", limit]


@dataclass(frozen=True)
class Pace:
    settling_s: float = 2  # the first bucketful is free, and the scheduler calibrates over a second
    window_s: float = 4
    program_timeout_s: float = 45
    compiler_timeout_s: float = 120
    budget_s: float = 400  # of the 8 minutes, the rest is for starting, and for ending what hangs


@dataclass
class Bench:
    stack: Stack
    gpu_name: str
    gpu_uuid: str
    meter: Meter
    program: Program
    pace: Pace
    began_s: float = field(default_factory=time.monotonic)
    solo_speeds: dict[str, float] = field(default_factory=dict)

    def start(
        self, name: str, argument: str, share: Share | None, allocator: str = "native"
    ) -> AbstractContextManager[Child]:
        """Start a program under `alnair run`, or with no share, without the library."""
        self._left_s()
        command = self.program(name, argument)
        if share:
            flags = (*share.flags(), "--memory", MEMORY_CAP_BYTES)
            command = alnair("run", *flags, "--", *command)
        variables = {
            **self.stack.variables,
            "CUDA_VISIBLE_DEVICES": self.gpu_uuid,
            "PYTORCH_ALLOC_CONF": ALLOCATORS[allocator],
            "PYTORCH_CUDA_ALLOC_CONF": ALLOCATORS[allocator],  # its name before PyTorch 2.9
        }
        title = f"{name} {argument} {'with' if share else 'without'} the library"
        return started(title, command, variables)

    def timeout_s(self, mode: str = "") -> float:
        usual_s = self.pace.compiler_timeout_s if mode == "compile" else self.pace.program_timeout_s
        return min(usual_s, self._left_s())

    def await_vacancy(self) -> None:
        """Wait for the last job's share to be free again."""
        timeout_s = min(SCHEDULER_TIMEOUT_S, self._left_s())
        with connect(self.stack.settings) as scheduler:
            if not interrupts.wait_until(
                lambda: (
                    not scheduler.call(scheduler.stub.ListTenants, ListTenantsRequest()).tenants
                ),
                timeout_s,
            ):
                raise AlnairError("an earlier job still holds its share")

    def _left_s(self) -> float:
        if (left_s := self.began_s + self.pace.budget_s - time.monotonic()) <= 0:
            raise AlnairError(f"not run: earlier checks used all {self.pace.budget_s:.0f} s")
        return left_s


@contextmanager
def opened(program: Program, pace: Pace) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="alnair-gpu-check-") as folder:
        address = f"127.0.0.1:{free_ports([0])[0]}"
        stack = Stack(Path(folder), _variables(Path(folder), address))
        serving = {**stack.variables, "ALNAIR_LISTEN": address}
        with started("the scheduler", alnair("serve", "scheduler"), serving) as scheduler:
            scheduler.wait_until(lambda: is_serving(address), SCHEDULER_TIMEOUT_S)
            gpu = free_gpu(stack, needed_bytes=2 * MEMORY_CAP_BYTES)
            yield Bench(stack, gpu.name, gpu.uuid, Meter(gpu.uuid), program, pace)


def _variables(state: Path, scheduler: str) -> dict[str, str]:
    checkout = str(Path(__file__).parents[2])
    return {
        **plain_variables(),
        "ALNAIR_STATE": str(state),
        "ALNAIR_SCHEDULER": scheduler,
        "ALNAIR_TOKEN": secrets.token_urlsafe(),
        "PYTHONPATH": os.pathsep.join(filter(None, [checkout, os.environ.get("PYTHONPATH")])),
        # Runs with and without the library share one cache, and so one choice of tuned kernels.
        "TORCHINDUCTOR_CACHE_DIR": str(state / "inductor"),
        "TRITON_CACHE_DIR": str(state / "triton"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # a pool of compilers would outlive an ended job
    }
