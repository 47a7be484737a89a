"""A PyTorch program that keeps a real GPU busy. It prints its pid, then when each step ended."""

import argparse
import os
import sys
import time

import torch

PRODUCTS_A_STEP = 20
MATRIX_ROWS = 2048


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no GPU that it can use")
    # Equal entries draw little power, so the clocks are the same at every share.
    matrix = torch.ones(MATRIX_ROWS, MATRIX_ROWS, device="cuda")
    _step(matrix)  # the first one loads cuBLAS

    print(os.getpid(), flush=True)
    deadline = time.monotonic() + arguments.seconds
    while time.monotonic() < deadline:
        _step(matrix)
        print(time.monotonic(), flush=True)


def _step(matrix: torch.Tensor) -> None:
    for _ in range(PRODUCTS_A_STEP):
        torch.mm(matrix, matrix)
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()
