from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alnair.gpu_probe import GpuProbe
from alnair.scheduler.v1.scheduler_pb2 import Process, Share, Tenant
from alnair_exporter.collector import Metric
from alnair_exporter.collectors.cpu import MODES, CpuCollector
from alnair_exporter.collectors.cuda import process_readings
from alnair_exporter.main import collectors
from alnair_exporter.scraper import SUCCESS, Scraper
from tests.harness import ROOT

LEVEL = Metric("level", "gauge", ("who",), "A level")


@pytest.fixture(scope="module")
def proc(tmp_path_factory):
    return tmp_path_factory.mktemp("proc")


def collector(name, collect):
    return SimpleNamespace(name=name, metrics=[LEVEL], collect=collect)


@settings(max_examples=50)
@given(
    st.dictionaries(
        st.integers(0, 4095), st.lists(st.integers(0, 2**64 - 1), min_size=4, max_size=12)
    )
)
def test_cpus_keep_their_numbers_whichever_are_offline(proc, cpus):
    lines = [f"cpu{cpu} {' '.join(map(str, ticks))}" for cpu, ticks in cpus.items()]
    (proc / "stat").write_text("\n".join(["cpu  1 2 3 4", *lines, "intr 5 6", ""]))

    assert {r.label_values: r.value for r in CpuCollector(proc).collect()} == {
        (str(cpu), mode): count
        for cpu, ticks in cpus.items()
        for mode, count in zip(MODES, ticks, strict=False)
    }


@settings(max_examples=50)
@given(st.lists(st.sampled_from([b"cpu", b"1", b" ", b"\n", b"-", b"\xff", b"9" * 5000])))
def test_lines_that_make_no_sense_are_passed_over(proc, pieces):
    (proc / "stat").write_bytes(b"".join(pieces))
    assert all(reading.value >= 0 for reading in CpuCollector(proc).collect())


def test_a_process_on_two_gpus_has_one_series_and_an_unseen_one_has_none():
    process = Process(pid=7, launches=2, memory_allocated_bytes=30)
    shares = [Share(tokens_ns=tokens, processes=[process, Process(pid=0)]) for tokens in (9, -4)]

    readings = process_readings([Tenant(shares=shares)])
    assert [(r.metric.name, r.label_values, r.value) for r in readings] == [
        ("alnair_cuda_launch_kernel_cnt", ("7", "", ""), 4),
        ("alnair_cuda_mem_used", ("7", "", ""), 60),
        ("alnair_cuda_available_token", ("7", "", ""), 5),
    ]


def test_a_scrape_has_no_duplicate_no_none_and_only_utf_8():
    readings = [(1, "twin"), (2, "twin"), (None, "unsupported"), (3, "bad\udcff")]
    odd = collector("odd", lambda: [LEVEL.reading(value, who=who) for value, who in readings])

    assert Scraper([odd], "node").scrape()[LEVEL] == [
        ({"who": "twin", "nodeName": "node"}, 2),
        ({"who": "bad\\udcff", "nodeName": "node"}, 3),
    ]


def test_a_collector_that_fails_half_way_shows_nothing_and_spoils_no_other():
    def failing():
        yield LEVEL.reading(1, who="half")
        raise RuntimeError("broken")

    sound = collector("sound", lambda: [LEVEL.reading(2, who="whole")])
    scrape = Scraper([collector("failing", failing), sound], "node").scrape()

    assert [labels["who"] for labels, _ in scrape[LEVEL]] == ["whole"]
    assert {labels["collector"]: up for labels, up in scrape[SUCCESS]} == {"failing": 0, "sound": 1}


def test_the_docs_list_the_metrics_as_the_code_defines_them():
    rows = (
        f"| `{metric.name}` | {metric.kind} | {', '.join(metric.labels)} | {metric.help} |\n"
        for metric in Scraper(collectors(GpuProbe()), "node").metrics
    )
    table = "|---|\n" + "".join(rows) + "\n"
    assert table in (ROOT / "docs/metrics.md").read_text(), f"the table should end:\n{table}"
