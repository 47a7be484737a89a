"""Repeat one step of work until ended. Print the pid, then the time at which each step ends."""

import argparse
import os
import time
from collections.abc import Callable

import torch

from benchmarks.gpu_check.programs.steps import WARM_UP_STEPS, Step, as_graph, finish

# Each matrix has equal entries. They draw little power, so the clocks are the same at every share.


def _products(device: str, rows: int, count: int) -> Step:
    matrix = torch.ones(rows, rows, device=device)
    product = torch.empty_like(matrix)
    return lambda: [torch.mm(matrix, matrix, out=product) for _ in range(count)]


def _compiled(device: str) -> Step:
    """Elementwise work, which Triton launches by itself; a product would go to cuBLAS."""
    values = torch.ones(2**25, device=device)
    kernel = torch.compile(lambda x: x.sin().cos().tanh())

    def step() -> None:
        for _ in range(40):
            kernel(values)

    return step


def _tiny_additions(device: str) -> Step:
    values = torch.zeros(16, device=device)
    return lambda: [values.add_(1) for _ in range(1000)]


LOADS: dict[str, Callable[[str], Step]] = {
    "eager": lambda device: _products(device, rows=2048, count=16),
    "long-kernels": lambda device: _products(device, rows=4096, count=2),
    "graphs": lambda device: as_graph(_products(device, rows=2048, count=16)),
    "compile": _compiled,
    "launch-bound": _tiny_additions,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("load", choices=LOADS)
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    step = LOADS[arguments.load](arguments.device)
    for _ in range(WARM_UP_STEPS):
        step()
    finish(arguments.device)

    print(os.getpid(), flush=True)
    while True:
        step()
        finish(arguments.device)
        print(time.monotonic(), flush=True)


if __name__ == "__main__":
    main()
