"""Train a small CNN on a folder of images, through the cache. Each result is a line of JSON."""

import argparse
import io
import json
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

import alnair

SIDE_PIXELS = 24
BATCH_SIZE = 32
EPOCHS = 8
MIN_EPOCHS = 2  # one cold and one warm, however large the images
BUDGET_S = 10
HELD_OUT_FRACTION = 0.2
WARM_UP_STEPS = 20

Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    torch.set_num_threads(1)  # a model this small loses more to handovers than threads gain
    torch.manual_seed(0)

    folder = parser.parse_args().folder
    data = alnair.ImageFolder(folder, transform=_to_tensor)
    held_out_count = max(round(len(data) * HELD_OUT_FRACTION), 1)
    training, held_out = torch.utils.data.random_split(
        data, [len(data) - held_out_count, held_out_count]
    )
    _warm_up(len(data.classes))
    model = _cnn(len(data.classes))
    files = alnair.DataLoader(alnair.Dataset(folder), BATCH_SIZE, shuffle=True, collate_fn=list)
    _train(model, alnair.DataLoader(training, BATCH_SIZE, shuffle=True), files)
    correct = _count_correct(model, alnair.DataLoader(held_out, BATCH_SIZE))
    _report(accuracy_percent=100 * correct / held_out_count, held_out_count=held_out_count)


def _to_tensor(image: Image.Image) -> torch.Tensor:
    small = image.resize((SIDE_PIXELS, SIDE_PIXELS), Image.Resampling.BILINEAR, reducing_gap=2)
    return torch.from_numpy(np.array(small)).permute(2, 0, 1) / 127.5 - 1


def _cnn(class_count: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * (SIDE_PIXELS // 4) ** 2, class_count),
    )


def _optimizer(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=3e-3)


def _warm_up(class_count: int) -> None:
    """Pay PyTorch's and Pillow's first-use costs now, or they would pass for a cold cache's."""
    png = io.BytesIO()
    Image.new("L", (SIDE_PIXELS, SIDE_PIXELS)).save(png, "PNG")
    blanks: Any = [(_to_tensor(Image.open(png).convert("RGB")), 0)] * BATCH_SIZE * WARM_UP_STEPS
    spare = _cnn(class_count)
    _run_epoch(spare, _optimizer(spare), alnair.DataLoader(blanks, BATCH_SIZE, shuffle=True))


def _train(model: nn.Module, batches: Batches, files: Iterable[object]) -> None:
    """Each epoch first reads `files` alone: amid training, the time to read them is hidden."""
    optimizer = _optimizer(model)
    deadline = time.monotonic() + BUDGET_S
    for epoch in range(1, EPOCHS + 1):
        began_s = time.monotonic()
        for _ in files:
            pass
        read_s = time.monotonic() - began_s
        _run_epoch(model, optimizer, batches)
        _report(read_s=read_s, epoch_s=time.monotonic() - began_s)
        if epoch >= MIN_EPOCHS and time.monotonic() > deadline:
            return


def _run_epoch(model: nn.Module, optimizer: torch.optim.Optimizer, batches: Batches) -> None:
    for images, labels in batches:
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(images), labels))
        optimizer.step()


def _count_correct(model: nn.Module, batches: Batches) -> int:
    with torch.no_grad():
        return sum(int((model(images).argmax(1) == labels).sum()) for images, labels in batches)


def _report(**figures: float) -> None:
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
