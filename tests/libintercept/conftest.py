import re
import tempfile
from pathlib import Path

import pytest

from tests.harness import ROOT
from tests.libintercept.tenant import Tenant


@pytest.fixture
def tenant():
    # Not tmp_path, which can be too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="alnair-") as folder:
        yield Tenant(Path(folder))


@pytest.fixture(scope="session")
def hooks():
    table = (ROOT / "libintercept/src/driver/hooks.def").read_text()
    return set(re.findall(r"^HOOK\w*\((\w+)", table, re.MULTILINE))
