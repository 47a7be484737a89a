"""A stack of the demo's own, which neither needs nor disturbs one that is running."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from alnair.settings import ClientSettings
from alnair.tokens import Caller, Role, TokenFile
from alnair_cli.demo.child import alnair, started

START_TIMEOUT_S = 300  # the first start may fetch Valkey


@dataclass(frozen=True)
class Stack:
    state: Path
    variables: dict[str, str]  # the whole environment of a client that is the stack's owner

    @property
    def settings(self) -> ClientSettings:
        fields = ClientSettings.model_fields
        return ClientSettings.model_validate(
            {field: self.variables.get(f"ALNAIR_{field.upper()}") for field in fields}
        )

    def variables_of(self, user: str) -> dict[str, str]:
        token = TokenFile(self.state).issue(Caller(user, Role.USER))
        return {**self.variables, "ALNAIR_TOKEN": token}


def plain_variables() -> dict[str, str]:
    """Return the user's environment, less what would lead a program to their own stack."""
    return {name: value for name, value in os.environ.items() if not name.startswith("ALNAIR_")}


@contextmanager
def running(state: Path, simulate_gpu: bool) -> Iterator[Stack]:
    command = alnair("up", "--state", state)
    variables = {**plain_variables(), "ALNAIR_STATE": str(state)}
    if simulate_gpu:
        command.append("--simulate-gpu")
        # What is said of the machine's GPUs does not hold for this one.
        variables.pop("CUDA_VISIBLE_DEVICES", None)
        variables["CUDA_MPS_PIPE_DIRECTORY"] = str(state / "no-mps")
    with started("alnair up", command, variables) as up:
        up.wait_until((state / "env").exists, START_TIMEOUT_S)
        lines = (state / "env").read_text().splitlines()
        yield Stack(state, variables | dict(line.split("=", 1) for line in lines))
