import pytest
from hypothesis import given
from hypothesis import strategies as st

from alnair.errors import ExhaustedError
from alnair_scheduler.placement import Room, place

GIB = 2**30


def rooms(*free):
    return [Room(f"GPU-{i}", i, percent, size, 16 * GIB) for i, (percent, size) in enumerate(free)]


@given(
    st.lists(st.tuples(st.integers(0, 100), st.integers(0, 16 * GIB)), min_size=1, max_size=8),
    st.integers(1, 100),
    st.integers(1, 16 * GIB),
    st.integers(1, 3),
)
def test_a_tenant_is_placed_exactly_when_it_fits_and_as_tightly_as_it_can(
    free, percent, size, count
):
    fitting = {
        r.uuid: r.free_percent
        for r in rooms(*free)
        if r.free_percent >= percent and r.free_bytes >= size
    }
    if len(fitting) < count:
        with pytest.raises(ExhaustedError, match="does not fit"):
            place(rooms(*free), percent, size, count)
    else:
        chosen = place(rooms(*free), percent, size, count)
        assert sorted(fitting[uuid] for uuid in chosen) == sorted(fitting.values())[:count]


def test_a_default_cap_gives_way_to_a_desktop_but_not_to_a_job():
    assert place(rooms((100, 16 * GIB)), 25, None, 1) == {"GPU-0": 4 * GIB}
    assert place(rooms((100, 16 * GIB - 2**27)), 100, None, 1) == {"GPU-0": 16 * GIB - 2**27}
    with pytest.raises(ExhaustedError, match=r"GPU 0 has 100% and 12\.0 GiB free"):
        place(rooms((100, 12 * GIB)), 100, None, 1)
