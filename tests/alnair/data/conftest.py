import pytest

from tests.local_cache import local_cache, write_files


@pytest.fixture(scope="session")
def _running_cache(tmp_path_factory):
    with local_cache(tmp_path_factory.mktemp("state")) as cache:
        yield cache


@pytest.fixture
def cache(_running_cache, monkeypatch):
    _running_cache.use(monkeypatch)
    return _running_cache


@pytest.fixture
def numbers(cache, tmp_path):
    """A folder of 50 files, each of which holds its index."""
    return write_files(tmp_path / "numbers", {f"{n:02}": b"%d" % n for n in range(50)})
