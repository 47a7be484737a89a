"""Print the folder of something that the build needs: `python -m tools.locate cuda.h|buf|...`."""

import sys
from pathlib import Path

from alnair import conda
from alnair.errors import AlnairError


def nvidia_header_folder(header: str) -> Path:
    for folder in sys.path:
        include = Path(folder, "nvidia/cu13/include")
        if (include / header).exists():
            return include
    raise AlnairError(f"{header} is missing: pip install nvidia-cuda-runtime nvidia-nvml-dev")


if __name__ == "__main__":
    what = sys.argv[1]
    try:
        print(nvidia_header_folder(what) if what.endswith(".h") else conda.prefix(what))
    except AlnairError as error:
        sys.exit(str(error))
