import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alnair_scheduler.division import Claim, demand, divide

HUNGRY = math.inf


@st.composite
def claims(draw):
    weights = draw(st.lists(st.integers(1, 100), min_size=1, max_size=8))
    total = max(sum(weights), draw(st.integers(1, 300)))
    wants = st.sampled_from([0, HUNGRY]) | st.floats(0.01, 1)
    return [Claim(w / total, draw(st.floats(w / total, 1)), draw(wants)) for w in weights]


@given(claims())
def test_every_share_lies_between_guarantee_and_limit(claims):
    for claim, share in zip(claims, divide(claims), strict=True):
        assert claim.guarantee <= share <= claim.limit


@given(claims())
def test_what_is_used_fills_the_gpu_unless_nobody_can_use_more(claims):
    used = sum(min(c.demand, share) for c, share in zip(claims, divide(claims), strict=True))
    assert used == pytest.approx(min(1, sum(min(c.demand, c.limit) for c in claims)))


@given(claims())
def test_an_idle_tenant_already_holds_the_share_that_it_gets_on_waking(claims):
    first = claims[0]
    idle, awake = (Claim(first.guarantee, first.limit, want) for want in (0, HUNGRY))
    assert divide([idle, *claims[1:]])[0] == pytest.approx(divide([awake, *claims[1:]])[0])


def test_idle_time_goes_by_guarantee_up_to_the_limits():
    idle = Claim(0.4, 0.4, 0)
    assert divide([Claim(0.2, 1, HUNGRY), Claim(0.3, 1, HUNGRY), idle]) == pytest.approx(
        [0.4, 0.6, 0.4]
    )
    assert divide([Claim(0.2, 1, HUNGRY), Claim(0.3, 0.5, HUNGRY), idle]) == pytest.approx(
        [0.5, 0.5, 0.4]
    )


def test_an_owner_that_a_borrower_crowds_out_grows_back_to_its_guarantee():
    owners_use = 0.1
    for _ in range(10):
        owner = Claim(0.7, 0.7, demand(busy=True, hungry=False, usage=owners_use))
        owners_use = 1 - divide([owner, Claim(0.3, 1, HUNGRY)])[1]
    assert owners_use == pytest.approx(0.7)
