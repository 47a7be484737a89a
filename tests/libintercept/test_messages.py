"""The C code for messages and the page's header, against Python's, through tests/codec.c."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alnair.scheduler import page
from alnair.scheduler.v1.refill_pb2 import ExchangeRequest, ExchangeResponse, Grant
from tests.libintercept.tenant import MS, PROGRAMS

WORDS = st.text("abcdefGPU-0123456789", min_size=1, max_size=47)
SHARES_PPM = st.integers(100, 1_000_000)
RATES_PPM = st.integers(100, 64_000_000)
SIZES_BYTES = st.integers(1, 2**50 - 1)
UNKNOWN_FIELDS = bytes.fromhex("a00601 aa06026869 b1060102030405060708 bd0601020304")

REPLIES = st.builds(
    ExchangeResponse,
    gpu=st.integers(0, 15),
    guarantee_ppm=SHARES_PPM,
    share_ppm=SHARES_PPM,
    refill_ppm=RATES_PPM,
    fallback_ppm=RATES_PPM,
    queue_ns=st.integers(MS, 60_000 * MS),
    contended=st.booleans(),
    memory_cap_bytes=SIZES_BYTES,
    context_bytes=SIZES_BYTES,
    memory_epoch=st.integers(0, 2**64 - 1),
)


@st.composite
def grants(draw):
    uuids, caps = zip(
        *draw(st.lists(st.tuples(WORDS, SIZES_BYTES), min_size=1, max_size=16)), strict=True
    )
    return Grant(
        key=draw(WORDS), guarantee_ppm=draw(SHARES_PPM), gpu_uuids=uuids, memory_cap_bytes=caps
    )


def values_of(field):
    return {
        field.TYPE_STRING: WORDS,
        field.TYPE_BOOL: st.booleans(),
        field.TYPE_UINT32: st.integers(0, 2**32 - 1),
        field.TYPE_UINT64: st.integers(0, 2**64 - 1),
        field.TYPE_SINT64: st.integers(-(2**63), 2**63 - 1),
    }[field.type]


@st.composite
def reports(draw):
    """Fill every field that the proto has, so that one which the C code lacks is noticed."""
    ticks = draw(st.integers(0, 16))
    fields = {}
    for field in ExchangeRequest.DESCRIPTOR.fields:
        values = values_of(field)
        if field.name.startswith("tick_"):
            values = st.lists(values, min_size=ticks, max_size=ticks)
        fields[field.name] = draw(values)
    return ExchangeRequest(**fields)


def in_words(message):
    words = []
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        for each in [value] if isinstance(value, int | str) else value:
            words += [field.name, each if isinstance(each, str) else f"{each:d}"]
    return words


@pytest.fixture(scope="module")
def codec():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PROGRAMS / "codec"], text=True, **pipes) as process:

        def ask(*words):
            print(*words, file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, "the codec has crashed"
            return answer.split()

        yield ask


@given(grants())
def test_c_reads_pythons_grant(codec, grant):
    assert codec("grant", (grant.SerializeToString() + UNKNOWN_FIELDS).hex()) == in_words(grant)


@given(REPLIES)
def test_c_reads_pythons_reply(codec, reply):
    assert codec("reply", (UNKNOWN_FIELDS + reply.SerializeToString()).hex()) == in_words(reply)


@given(reports())
def test_python_reads_cs_report(codec, report):
    (encoded,) = codec("report", *in_words(report))
    assert ExchangeRequest.FromString(bytes.fromhex(encoded)) == report


@given(
    REPLIES,
    st.sampled_from(
        [
            ("gpu", 16),
            ("guarantee_ppm", 0),
            ("share_ppm", 1_000_001),
            ("refill_ppm", 0),
            ("fallback_ppm", 2**32 - 1),
            ("queue_ns", 2**63),
            ("memory_cap_bytes", 0),
            ("context_bytes", 2**64 - 1),
        ]
    ),
)
def test_a_reply_with_an_absurd_field_is_refused(codec, reply, absurdity):
    setattr(reply, *absurdity)
    assert codec("reply", reply.SerializeToString().hex()) == []


@pytest.mark.parametrize(
    "flaw",
    [
        {"key": "k" * 65},
        {"guarantee_ppm": 0},
        {"gpu_uuids": ["u" * 48]},
        {"memory_cap_bytes": [1, 1]},
        {"gpu_uuids": ["u"] * 17, "memory_cap_bytes": [1] * 17},
    ],
    ids=" ".join,
)
def test_a_grant_that_does_not_fit_is_refused(codec, flaw):
    sound = {"key": "k" * 64, "guarantee_ppm": 100, "gpu_uuids": ["u"], "memory_cap_bytes": [1]}
    assert codec("grant", Grant(**sound).SerializeToString().hex())
    assert codec("grant", Grant(**sound | flaw).SerializeToString().hex()) == []


def test_python_writes_the_header_that_c_expects(codec):
    assert codec("header") == [page.header().hex()]


def test_python_reads_the_header_that_the_library_writes(tenant):
    (tenant.folder / "shared/page").write_bytes(b"")
    assert page.version_in(tenant.folder) is None
    tenant.check_that_a_job_is_limited()
    assert page.version_in(tenant.folder) == page.VERSION
