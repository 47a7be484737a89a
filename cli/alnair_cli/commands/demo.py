"""`alnair demo`: every part at work on this machine, and what it measured."""

from dataclasses import asdict
from typing import Annotated

import typer

from alnair_cli.output import JsonFlag, print_json

Data = Annotated[
    str | None,
    typer.Option(metavar="URI", help="A folder of images, as CLASS/IMAGE [default: digits]."),
]


def demo(data: Data = None, as_json: JsonFlag = False) -> None:
    """Train through the cache, share a GPU 30/70, and show what was measured."""
    from alnair_cli.demo import interrupts

    interrupts.defer()
    from alnair_cli.demo import screen, tour

    figures = tour.run(data)
    if as_json:
        print_json(asdict(figures))
    else:
        print(screen.render(figures))
