"""The ways in which PyTorch runs a step of work."""

from collections.abc import Callable

import torch

WARM_UP_STEPS = 3

Step = Callable[[], object]


def as_graph(step: Step) -> Step:
    """Capture `step` as a CUDA graph. What it sets up lazily must exist before the capture."""
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_STEPS):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()

    def replay(_owner: Step = step) -> None:  # the graph does not keep its tensors alive
        graph.replay()

    return replay


def finish(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize()
