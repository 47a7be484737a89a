from hypothesis import given
from hypothesis import strategies as st

from alnair.data.formats import WINDOW_BYTES, StringColumn, windows
from alnair.data.prefetch import ahead


@given(st.lists(st.integers(0, 2 * WINDOW_BYTES)), st.integers(1, 5))
def test_windows_keep_the_order_and_pass_their_bound_by_one_item_at_most(sizes, max_items):
    groups = list(windows(sizes, int, max_items))
    assert [size for group in groups for size in group] == sizes
    assert all(0 < len(group) <= max_items and sum(group[:-1]) < WINDOW_BYTES for group in groups)


@given(st.lists(st.integers(0, 100)), st.integers(1, 8), st.integers(1, 200))
def test_prefetch_is_bounded_in_items_and_in_bytes(sizes, max_items, max_bytes):
    waiting, received = [], []

    def draw():
        for size in sizes:
            assert len(waiting) <= max_items
            assert len(waiting) <= 1 or sum(waiting) < max_bytes
            waiting.append(size)
            yield size

    for size in ahead(draw(), int, max_items, max_bytes):
        assert waiting.pop(0) == size
        received.append(size)
    assert received == sizes


@given(st.lists(st.binary().filter(lambda string: 0 not in string)))
def test_a_string_column_gives_back_its_strings(strings):
    column = StringColumn(StringColumn.of(strings).packed)
    assert list(column) == [column[index] for index in range(len(column))] == strings
