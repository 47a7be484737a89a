"""Sizes, durations and percentages, as people write and read them."""

import re
from fractions import Fraction

from alnair.errors import InvalidInputError

MAX_SIZE_BYTES = 2**60

_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)\s*(?:([kmgtp])(i?))?b?", re.IGNORECASE | re.ASCII)
_PREFIXES = "KMGTP"


def parse_size(text: str) -> int:
    """Read `4Gi` and `4GiB` as powers of 1024, `4G` and `512mb` as powers of 1000."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise InvalidInputError(f"{text!r} is not a size: write it like 4Gi, 4G or 512mb")
    number, prefix, binary = match.groups()
    exponent = _PREFIXES.index(prefix.upper()) + 1 if prefix else 0
    size_bytes = int(Fraction(number) * (1024 if binary else 1000) ** exponent)
    if not 0 < size_bytes <= MAX_SIZE_BYTES:
        raise InvalidInputError(f"{text!r} is out of range: give a size from 1 byte to 1024Pi")
    return size_bytes


def format_size(size_bytes: float) -> str:
    exponent = min((max(int(size_bytes), 1).bit_length() - 1) // 10, len(_PREFIXES))
    if exponent == 0:
        return f"{size_bytes:.0f} B"
    return f"{size_bytes / 1024**exponent:.1f} {_PREFIXES[exponent - 1]}iB"


def format_duration(seconds: float) -> str:
    for unit, unit_s in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds // unit_s:.0f} {unit}"
    return f"{seconds:.0f} s"


def parse_percent(text: str) -> float:
    """Read a share of one GPU, such as `30`, `12.5` or `30%`."""
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = 0
    if not 1 <= percent <= 100:
        raise InvalidInputError(f"{text!r} is not a share of a GPU: give a percent from 1 to 100")
    return percent
