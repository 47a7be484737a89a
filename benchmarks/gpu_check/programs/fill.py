"""Allocate until PyTorch refuses, print what happened as JSON, and hold the memory until ended."""

import argparse
import json
import signal
import time

import torch

BLOCK_BYTES = 64 * 2**20
CONTEXT_SETTLING_S = 1  # a context's size is an estimate until NVML has been read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cap_bytes", type=int)
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    cap_bytes, device = arguments.cap_bytes, arguments.device
    _works(_allocate(BLOCK_BYTES, device))  # kernels load now, while there is room for them
    time.sleep(CONTEXT_SETTLING_S)

    refused_whole = _allocate(cap_bytes + BLOCK_BYTES, device) is None
    blocks: list[torch.Tensor] = []
    refused_block = _fill(blocks, cap_bytes + 2 * BLOCK_BYTES, device)
    del blocks[-1:]  # the cap may have been met to the byte
    smaller = _allocate(BLOCK_BYTES // 2, device)
    report = {
        "refused": refused_whole and refused_block,
        "recovered": _works(smaller),
        "total_bytes": None if device == "cpu" else torch.cuda.mem_get_info()[1],
        "allocator": None if device == "cpu" else _allocator(),
    }
    print(json.dumps(report), flush=True)
    signal.pause()


def _allocate(size_bytes: int, device: str) -> torch.Tensor | None:
    try:
        return torch.empty(size_bytes, dtype=torch.uint8, device=device)
    except torch.cuda.OutOfMemoryError:
        return None


def _fill(blocks: list[torch.Tensor], most_bytes: int, device: str) -> bool:
    """Add blocks, and say whether one was refused. The bound spares a GPU that has no cap."""
    while len(blocks) * BLOCK_BYTES < most_bytes:
        if (block := _allocate(BLOCK_BYTES, device)) is None:
            return True
        blocks.append(block)
    return False


def _works(block: torch.Tensor | None) -> bool:
    return block is not None and block.fill_(7)[-1].item() == 7


def _allocator() -> str:
    """Name the allocator in use: PyTorch only warns when it ignores the one asked for."""
    if (backend := torch.cuda.get_allocator_backend()) != "native":
        return backend
    segments = torch.cuda.memory_snapshot()  # type: ignore[no-untyped-call]
    return "expandable" if any(segment.get("is_expandable") for segment in segments) else "native"


if __name__ == "__main__":
    main()
