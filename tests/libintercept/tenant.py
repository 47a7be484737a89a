"""A tenant's folder with no scheduler, and programs that run in it with libintercept preloaded."""

import os
import subprocess
import sys
from pathlib import Path

from alnair import simulator
from alnair.installation import native_path
from alnair.scheduler import page
from alnair.scheduler.v1.refill_pb2 import Grant
from tests.harness import ROOT, environment

LIBRARY = native_path("libintercept.so")
PROGRAMS = ROOT / "build/plain/libintercept/tests"
MS, MIB = 10**6, 2**20
KEY = "the-key"
GUARANTEE_PPM = 200_000
CAP_BYTES = 4096 * MIB

_PRINT_UUID = """
import pynvml
pynvml.nvmlInit()
print(pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(0)))
"""


def output_of(command, *variables):
    """Run a program that must succeed, and say nothing on standard error."""
    env = environment(*variables)
    env.pop("CUDA_VISIBLE_DEVICES", None)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


class Tenant:
    def __init__(self, folder: Path):
        self.folder = folder
        self.account = simulator.Account(folder / "gpu")
        on_gpu = simulator.environment(folder / "gpu")
        self.env = {**on_gpu, "LD_PRELOAD": os.fspath(LIBRARY), "ALNAIR_TENANT_DIR": str(folder)}
        grant = Grant(
            key=KEY,
            guarantee_ppm=GUARANTEE_PPM,
            gpu_uuids=output_of([sys.executable, "-c", _PRINT_UUID], on_gpu).split(),
            memory_cap_bytes=[CAP_BYTES],
        )
        (folder / "grant").write_bytes(grant.SerializeToString())
        (folder / "shared").mkdir()
        (folder / "shared/page").write_bytes(page.header())
        (folder / "shared/locks").touch()

    def run_python(self, source, *arguments):
        return output_of([sys.executable, "-c", source, *arguments], self.env)

    def check_that_a_job_is_limited(self, workload=(PROGRAMS / "workload",)):
        """One-sided, so that a loaded machine can only make it easier to pass."""
        command = [*workload, f"kernel_ns={MS}", "steps=250"]
        _pid, steps, elapsed_s = output_of(command, self.env).split()
        assert int(steps) == self.account.launches() == 250
        earned_ns = float(elapsed_s) * GUARANTEE_PPM * 1000
        bucket_ns, slack_ns = 100 * MS, 50 * MS
        assert self.account.busy_ns() <= earned_ns + bucket_ns + slack_ns
