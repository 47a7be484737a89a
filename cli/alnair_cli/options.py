"""Options that several commands share, and how their values are read."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from alnair import AlnairError
from alnair.text import as_utf8 as as_utf8
from alnair.units import parse_percent, parse_size


def parsed(parse: Callable[[str], object], metavar: str, help: str) -> Any:
    """Return an option whose errors name both the flag and the cause."""

    def parser(text: str) -> object:
        try:
            return parse(text)
        except AlnairError as error:
            raise typer.BadParameter(str(error)) from None

    return typer.Option(parser=parser, metavar=metavar, help=help)


Command = Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)]
Compute = Annotated[
    float | None, parsed(parse_percent, "PERCENT", "The guarantee: GPU time that is always there.")
]
ComputeLimit = Annotated[
    float | None,
    parsed(parse_percent, "PERCENT", "The limit: GPU time to reach while others are idle."),
]
Memory = Annotated[
    int | None,
    parsed(parse_size, "SIZE", "The memory cap on each GPU, such as 4Gi."),
]
Gpu = Annotated[
    str | None, typer.Option(metavar="IDS", help="Take these GPUs: indices or UUIDs, with commas.")
]
Gpus = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=16, help="Take the N GPUs that fit best.")
]
Docker = Annotated[bool, typer.Option("--docker", help="COMMAND is the arguments of `docker run`.")]
Name = Annotated[str | None, typer.Option(help="What to call it [default: the program's name].")]

# For commands that run another: flags after the program's name are the program's.
WRAPS_A_COMMAND = {"allow_interspersed_args": False}
