"""Programs that libintercept cannot be preloaded into, and that would so run without limits."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.segments import InterpSegment

_CONTAINER_CLIENTS = {"docker", "docker-compose", "nerdctl", "nvidia-docker", "podman"}
_WRAPPERS = {"env", "nice", "nohup", "sudo"}
_MAX_SCRIPT_DEPTH = 4  # as the kernel's


def refusal(command: Sequence[str]) -> str:
    """Say why `command` would escape its share, or nothing."""
    words = [word for word in command if not word.startswith("-") and "=" not in word]
    wrapped = next((word for word in words if Path(word).name not in _WRAPPERS), command[0])
    program = Path(wrapped).name
    if program in _CONTAINER_CLIENTS:
        return (
            f"this would limit the {program} client, not the container: "
            "use `alnair run --compute PERCENT --docker -- ARGS`, with the ARGS of `docker run`"
        )
    path = shutil.which(wrapped)
    return _file_refusal(Path(path)) if path else ""


def _file_refusal(path: Path, depth: int = 0) -> str:
    try:
        with path.open("rb") as file:
            head = file.readline(256)
            if head.startswith(b"#!") and head[2:].split() and depth < _MAX_SCRIPT_DEPTH:
                return _file_refusal(Path(head[2:].split()[0].decode()), depth + 1)
            segments = ELFFile(file).iter_segments()
            loaders = [s.get_interp_name() for s in segments if isinstance(s, InterpSegment)]
    except (OSError, ELFError, ValueError):
        return ""  # starting it will tell
    if not loaders and not path.name.startswith("ld-"):
        return f"{path} is linked statically, so nothing can limit it: link it dynamically"
    if loaders and "musl" in loaders[0]:
        return f"{path} is built for musl, and libintercept needs glibc: use a glibc build"
    return ""
