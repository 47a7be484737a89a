import os
import subprocess
import sys
from pathlib import Path

import pytest

from alnair import simulator
from alnair.errors import AlnairError
from alnair.installation import native_path
from tests.libintercept.sim.program import ROOT


def run_kernel(state, length_ns):
    code = "from tests.libintercept.sim.program import *\n"
    code += f"start(); launch(kernel(), {length_ns}); cu.cuCtxSynchronize()"
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": "0", **simulator.environment(state)}
    with subprocess.Popen([sys.executable, "-c", code], env=env, cwd=ROOT) as process:
        assert process.wait() == 0
    return process.pid


def test_each_state_file_keeps_its_own_account_of_ended_processes(tmp_path):
    one, other = simulator.Account(tmp_path / "one"), simulator.Account(tmp_path / "other")
    pid = run_kernel(tmp_path / "one", 111)
    run_kernel(tmp_path / "other", 222)
    assert (one.busy_ns(pid), other.busy_ns(pid), other.busy_ns()) == (111, 0, 222)


def test_reading_an_account_neither_makes_a_gpu_nor_loads_its_libraries(tmp_path):
    assert simulator.Account(tmp_path / "gpu").launches() == 0
    assert not (tmp_path / "gpu").exists()
    assert str(native_path("sim") / "libnvidia-ml") not in Path("/proc/self/maps").read_text()


def test_a_file_that_is_not_a_state_file_is_refused(tmp_path):
    (tmp_path / "notes").write_text("keep me")
    with pytest.raises(AlnairError, match="state file"):
        simulator.Account(tmp_path / "notes").faults()


def test_the_environment_puts_the_simulator_first_and_knows_its_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/lib")
    assert simulator.environment(tmp_path, devices=2, mig=True) == {
        "SIMGPU_STATE": str(tmp_path),
        "SIMGPU_DEVICES": "2",
        "SIMGPU_MIG": "1",
        "LD_LIBRARY_PATH": f"{native_path('sim')}:/opt/lib",
    }
    with pytest.raises(AlnairError, match="no setting slices"):
        simulator.environment(tmp_path, slices=2)
