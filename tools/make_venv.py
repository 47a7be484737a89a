"""Make a virtual environment with pip in it: `python3 tools/make_venv.py FOLDER`.

Debian and Ubuntu ship Python without `ensurepip`, and adding it takes root. There, pip is fetched
by its own bootstrap script.
"""

import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen

GET_PIP = "https://bootstrap.pypa.io/get-pip.py"


def make(folder: Path) -> None:
    venv.create(folder, symlinks=True, with_pip=find_spec("ensurepip") is not None)
    if (folder / "bin/pip").exists():
        return
    try:
        with urlopen(GET_PIP, timeout=60) as response:
            script = response.read()
    except OSError as error:
        sys.exit(f"this Python has no pip, and fetching it failed ({error}): install python3-venv")
    subprocess.run([str(folder / "bin/python"), "-", "--quiet"], input=script, check=True)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before anything has checked)
        sys.exit("Alnair needs Python 3.11 or later: name one, as in `make PYTHON=python3.12`")
    if not Path(sys.argv[1], "bin/pip").exists():
        make(Path(sys.argv[1]))
