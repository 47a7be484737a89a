import json
from pathlib import Path

from alnair.scheduler import page
from tests.harness import alnair


def faults(*command, env=None):
    result = alnair("doctor", "--json", "--", *command, env=env)
    found = {each["check"]: each["detail"] for each in json.loads(result.stdout) if not each["ok"]}
    assert result.returncode == bool(found)
    return found


def test_doctor_finds_nothing_wrong_with_a_working_stack(rig):
    assert faults("ls", env=rig.env) == {}


def test_doctor_names_a_missing_scheduler_and_driver(tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # hides any driver that this machine has
    found = faults(env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "alnair up" in found["scheduler"]
    assert "no working NVIDIA driver" in found["driver"]


def test_doctor_names_a_program_that_cannot_be_limited(rig, unlimitable):
    assert "linked statically" in faults(unlimitable / "static", env=rig.env)["program"]
    assert "musl" in faults(unlimitable / "musl", env=rig.env)["program"]


def test_doctor_names_a_page_of_another_version(rig):
    tenant = rig.call("CreateTenant", name="old", guarantee_percent=1).tenant
    with Path(tenant.folder, "shared/page").open("r+b") as file:
        file.seek(4)
        file.write(bytes([page.VERSION + 1]))
    assert f"tenant old has page version {page.VERSION + 1}" in faults(env=rig.env)["page"]
