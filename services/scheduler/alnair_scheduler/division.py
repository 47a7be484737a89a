"""How one GPU's time is divided. All figures are fractions of the GPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# A tenant that does not wait for tokens may still be waiting for a borrower's time slices. Room
# above what it uses lets it grow back to its guarantee within a few reports.
HEADROOM_FACTOR = 1.25
HEADROOM = 0.02


@dataclass(frozen=True)
class Claim:
    guarantee: float
    limit: float
    demand: float  # 0 when idle; infinite when it would use whatever it got


def demand(busy: bool, hungry: bool, usage: float) -> float:
    if not busy:
        return 0.0
    return math.inf if hungry else usage * HEADROOM_FACTOR + HEADROOM


def divide(claims: Sequence[Claim]) -> list[float]:
    """Return each tenant's share: what it would get if it wanted all that it may have.

    So an idle tenant holds its best rate already when it wakes, and a modest one is never slowed.
    """
    common_level = _level(claims)
    shares = []
    for index, claim in enumerate(claims):
        if claim.limit > claim.guarantee and claim.demand < claim.limit:
            eager = Claim(claim.guarantee, claim.limit, math.inf)
            level = _level([*claims[:index], eager, *claims[index + 1 :]])
        else:
            level = common_level
        shares.append(min(claim.guarantee * max(level, 1), claim.limit))
    return shares


def _level(claims: Sequence[Claim]) -> float:
    """Return the multiple of their guarantees that fills the GPU, each up to what it wants."""
    wants = [(min(claim.demand, claim.limit), claim.guarantee) for claim in claims if claim.demand]
    left, weight = 1.0, sum(guarantee for _, guarantee in wants)
    for want, guarantee in sorted(wants, key=lambda pair: pair[0] / pair[1]):
        if want / guarantee >= left / weight:
            return left / weight
        left, weight = left - want, weight - guarantee
    return math.inf
