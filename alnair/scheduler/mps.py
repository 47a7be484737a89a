"""NVIDIA's Multi-Process Service, under which a GPU cannot be shared by time."""

import os
from pathlib import Path


def refusal() -> str:
    """Say why a process with this environment cannot be a tenant, or nothing."""
    control = Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY") or "/tmp/nvidia-mps", "control")
    if not os.access(control, os.F_OK):
        return ""
    return (
        f"MPS is on ({control} exists), and it runs jobs' kernels at once, so that their time "
        "cannot be told apart: stop it with `echo quit | nvidia-cuda-mps-control`"
    )
