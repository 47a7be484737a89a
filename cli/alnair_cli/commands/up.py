"""`alnair up`: Redis and every service, in the foreground."""

from pathlib import Path
from typing import Annotated

import typer

from alnair.units import parse_size
from alnair_cli.options import parsed


def up(
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where data is kept [default: ~/.local/state/alnair]."),
    ] = None,
    cache_size: Annotated[int, parsed(parse_size, "SIZE", "Memory for data sets.")] = "4Gi",  # type: ignore[assignment]
    simulate_gpu: Annotated[
        bool, typer.Option("--simulate-gpu", help="Share a simulated GPU, not this machine's.")
    ] = False,
) -> None:
    """Run Redis and every service on this machine, until Ctrl-C."""
    from alnair.settings import default_state
    from alnair_cli.stack.foreground import run_stack

    run_stack((state or default_state()).absolute(), cache_size, simulate_gpu)
