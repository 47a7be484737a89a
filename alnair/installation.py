"""Where the compiled parts of the package are."""

from pathlib import Path

import alnair
from alnair.errors import NotFoundError


def native_path(name: str) -> Path:
    # An editable install has two package folders: the sources, and what was built from them.
    for folder in alnair.__path__:
        if (path := Path(folder, "native", name)).exists():
            return path
    raise NotFoundError(f"this installation lacks {name}: install Alnair again with pip")
