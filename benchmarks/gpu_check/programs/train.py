"""Train a small CNN deterministically, and print a digest of the weights."""

import argparse
import hashlib
import os
import sys
from typing import Any

import torch
from torch import nn

from benchmarks.gpu_check.programs.steps import as_graph

BATCH_SHAPE = (64, 3, 32, 32)
OUTPUTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=("eager", "compile", "graphs"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # without it, cuBLAS does not repeat itself
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)

    model = _train(arguments.mode, arguments.device, arguments.steps)
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
    if not weights.isfinite().all():
        sys.exit("the training diverged, so its weights prove nothing")
    print(hashlib.sha256(weights.numpy().tobytes()).hexdigest())


def _train(mode: str, device: str, step_count: int) -> nn.Module:
    model = _cnn().to(device)
    forward: Any = torch.compile(model) if mode == "compile" else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.003, momentum=0.9)
    images = torch.randn(BATCH_SHAPE, device=device)
    targets = torch.randn(len(images), OUTPUTS, device=device)

    def eager_step() -> None:
        optimizer.zero_grad(set_to_none=True)
        torch.autograd.backward(nn.functional.mse_loss(forward(images), targets))
        optimizer.step()

    step = as_graph(eager_step) if mode == "graphs" else eager_step
    for _ in range(step_count):
        images.normal_()  # in place, where a graph looks; new data lets no lost step go unseen
        step()
    return model


def _cnn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 32, 3, stride=2, padding=1),
        nn.GELU(),
        nn.Conv2d(32, 64, 3, stride=2, padding=1),
        nn.GELU(),
        nn.Flatten(),
        nn.Linear(64 * 8 * 8, OUTPUTS),
    )


if __name__ == "__main__":
    main()
