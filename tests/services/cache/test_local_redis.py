from pathlib import Path
from urllib.parse import urlsplit

import pytest

from alnair import AlnairError
from alnair_cache.local_redis import find_server, prepare


def test_passwords_are_private_and_outlive_a_restart(tmp_path):
    local = prepare(tmp_path, 2**20, 1, 2)
    passwords = {urlsplit(value).password for value in local.environment.values()} - {None}
    assert len(passwords) == 3
    assert not any(password in str(local.commands) for password in passwords)
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "redis").iterdir()} == {0o600}
    assert prepare(tmp_path, 2**20, 1, 2) == local


def test_a_damaged_password_file_is_named(tmp_path):
    prepare(tmp_path, 2**20, 1, 2)
    (tmp_path / "redis/passwords.json").write_text("{")
    with pytest.raises(AlnairError, match=r"passwords\.json is damaged"):
        prepare(tmp_path, 2**20, 1, 2)


@pytest.mark.parametrize(("version", "taken"), [("6.2.14", False), ("7.0.15", True)])
def test_a_server_on_the_path_is_taken_if_it_is_new_enough(tmp_path, monkeypatch, version, taken):
    server = tmp_path / "redis-server"
    server.write_text(f"#!/bin/sh\necho Redis server v={version} sha=0\n")
    server.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (Path(find_server()) == server) is taken
