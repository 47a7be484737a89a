import pytest
from hypothesis import given
from hypothesis import strategies as st

from alnair import AlnairError
from alnair.scheduler import gpu_ids
from alnair.units import format_size, parse_percent, parse_size


@pytest.mark.parametrize(
    ("text", "size_bytes"),
    [("4Gi", 2**32), ("4GiB", 2**32), ("4G", 4e9), ("512mb", 512e6), (" 1.5 ki ", 1536), ("7", 7)],
)
def test_sizes_read_as_people_write_them(text, size_bytes):
    assert parse_size(text) == size_bytes


@given(st.integers(1, 2**59))
def test_a_printed_size_reads_back(size_bytes):
    assert parse_size(format_size(size_bytes)) == pytest.approx(size_bytes, rel=0.05)


@given(
    st.text()
    | st.from_regex(r"[-+]?[0-9]*[.,e]?[0-9]* ?[kKmMgGiIbB%]{0,3}|nan|inf", fullmatch=True)
)
def test_any_text_is_a_value_in_range_or_a_clear_error(text):
    for parse, low, high in ((parse_size, 1, 2**60), (parse_percent, 1, 100)):
        try:
            value = parse(text)
        except AlnairError as error:
            value = low if repr(text) in str(error) else None
        assert low <= value <= high


@pytest.mark.parametrize(
    ("variable", "expected"),
    [("1,0", "ba"), ("GPU-b, 0", "ba"), ("0,-1,1", "a"), ("GPU-", ""), ("", ""), ("0,0,1", "a")],
)
def test_visible_devices_end_at_the_first_bad_name(variable, expected):
    assert gpu_ids.visible(variable, ["GPU-a", "GPU-b"]) == [f"GPU-{each}" for each in expected]
