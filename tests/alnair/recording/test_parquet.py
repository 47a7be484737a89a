import math
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

from alnair.errors import AlnairError
from alnair.recorder.v1.recorder_pb2 import Feature, Run, Sample
from alnair.recording import parquet
from alnair.recording.features import COUNTER, GAUGE
from alnair.recording.log import SampleLog

FEATURES = [
    Feature(name="level", unit="bytes", source="host", kind=GAUGE),
    Feature(name="work", unit="seconds", source="process", kind=COUNTER),
    Feature(name="never", unit="count", source="gpu", kind=GAUGE),
]


def write(folder, rows, **fields):
    log = SampleLog.create(folder / "log", Run(name="train", features=FEATURES, **fields))
    log.append([Sample(time_ns=index + 1, values=row) for index, row in enumerate(rows)])
    run = parquet.write_series(folder / "series", log, exit_status=0)
    parquet.write_summary(folder / "summary", run)
    return run


def test_unknown_is_null_and_zero_is_zero(tmp_path):
    write(tmp_path, [(0, 1, math.nan), (math.nan, 2, math.inf), (6, math.nan, math.nan)])

    series = pq.read_table(tmp_path / "series").drop_columns("time").to_pydict()
    assert series == {"level": [0, None, 6], "work": [1, 2, None], "never": [None] * 3}
    summary = pq.read_table(tmp_path / "summary").to_pylist()[0]
    assert (summary["level_min"], summary["level_mean"], summary["level_max"]) == (0, 3, 6)
    assert (summary["work_last"], summary["never_mean"], summary["exit_status"]) == (2, None, 0)


def test_times_read_as_plain_datetimes(tmp_path):
    write(tmp_path, [(1, 2, 3)] * 1001)

    time = pq.read_table(tmp_path / "series").to_pylist()[-1]["time"]
    assert (type(time), time) == (datetime, datetime(1970, 1, 1, microsecond=1, tzinfo=UTC))
    assert pq.read_table(tmp_path / "summary").to_pylist()[0]["end_time"] == time


def test_a_long_run_is_summarised_across_row_groups(tmp_path):
    run = write(tmp_path, [(index, index, 0) for index in range(10_001)])

    assert pq.read_metadata(tmp_path / "series").num_row_groups > 1
    level = run.summary["level"]
    assert (level.min, level.mean, level.max) == (0, pytest.approx(5000), 10_000)
    assert run.end_time.ToNanoseconds() == 10_001


def test_a_run_with_no_sample_has_readable_files(tmp_path):
    write(tmp_path, [])
    assert pq.read_table(tmp_path / "series").num_rows == 0
    assert pq.read_table(tmp_path / "summary").num_rows == 1


def test_the_files_describe_themselves_and_the_series_names_no_user(tmp_path):
    run = write(tmp_path, [(1, 2, 3)], simulated=True, user="ada-lovelace")

    schema = pq.read_schema(tmp_path / "series")
    assert (schema.metadata[b"alnair.format"], schema.metadata[b"alnair.simulated"]) == (
        b"1",
        b"true",
    )
    about = {b"unit": b"seconds", b"source": b"process", b"kind": b"counter"}
    assert schema.field("work").metadata == about
    assert parquet.read_run(tmp_path / "summary") == run
    assert b"ada-lovelace" not in (tmp_path / "series").read_bytes()


def test_a_truncated_file_is_called_damaged(tmp_path):
    write(tmp_path, [(1, 2, 3)])
    path = tmp_path / "summary"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(AlnairError, match="damaged"):
        parquet.read_run(path)
