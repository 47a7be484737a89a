import json

from tests.gpu_rig import GIB
from tests.harness import alnair


def test_ls_shows_owner_and_idle_time_and_keeps_a_name_as_text(rig):
    name = "[bold]job[/] :smile:"
    rig.call("CreateTenant", rig.scheduler.env_of("ada"), name=name, guarantee_percent=25)
    table = alnair("tenants", "ls", env=rig.env).stdout
    [tenant] = json.loads(alnair("tenants", "ls", "--json", env=rig.env).stdout)
    assert all(
        text in table for text in (name, "ada", "25%", "0 B of 4.0 GiB", "idle", "simulated")
    )
    assert (tenant["name"], tenant["user"], tenant["simulated"]) == (name, "ada", True)
    assert tenant["idle_ns"] > 0


def test_set_changes_a_running_tenant_and_rm_frees_it(rig):
    with rig.job("a", "--compute", "30"):
        result = alnair(
            "tenants", "set", "a", "--compute", "50", "--memory", "2Gi", "--json", env=rig.env
        )
        [share] = json.loads(result.stdout)["shares"]
        assert (share["guarantee_percent"], share["memory_cap_bytes"]) == (50, 2 * GIB)
        assert "--force" in alnair("tenants", "rm", "a", env=rig.env).stderr
        assert alnair("tenants", "rm", "a", "--force", env=rig.env).returncode == 0
        assert not rig.tenants()


def test_an_unknown_or_ambiguous_name_is_explained(rig):
    ids = [rig.call("CreateTenant", name="a", guarantee_percent=1).tenant.id for _ in range(2)]
    assert ", ".join(ids) in alnair("tenants", "rm", "a", env=rig.env).stderr
    assert "alnair tenants ls" in alnair("tenants", "rm", "b", env=rig.env).stderr
    assert "nothing to change" in alnair("tenants", "set", ids[0], env=rig.env).stderr
