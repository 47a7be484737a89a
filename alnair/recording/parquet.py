"""A run's two Parquet files: the time series, and the summary row."""

import math
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from google.protobuf import json_format

from alnair.errors import AlnairError
from alnair.recorder.v1 import recorder_pb2 as pb
from alnair.recording.features import COUNTER, kind_name
from alnair.recording.log import SampleLog

FORMAT_VERSION = 1

_ROWS_A_GROUP = 8192  # bounds the memory that a run of any length needs
_TIME = pa.timestamp("us", "UTC")  # Python's datetime holds nothing finer


def write_series(path: Path, log: SampleLog, exit_status: int | None) -> pb.Run:
    """Write the time series and return the run, which with no exit status was interrupted."""
    run = _conclude(log, exit_status)
    # The time series is the file that people pass around, so it names no user.
    anonymous = pb.Run.FromString(run.SerializeToString())
    anonymous.ClearField("user")
    _write(path, _series_schema(run).with_metadata(_metadata(anonymous)), _batches(log))
    return run


def write_summary(path: Path, run: pb.Run) -> None:
    cells = {name: pa.array([value], kind) for name, value, kind in _summary_cells(run)}
    row = pa.RecordBatch.from_pydict(cells, metadata=_metadata(run))
    _write(path, row.schema, [row])


def read_run(path: Path) -> pb.Run:
    """Return the run that either of its files describes."""
    try:
        metadata = pq.read_schema(path).metadata or {}
        if int(metadata[b"alnair.format"]) > FORMAT_VERSION:
            raise AlnairError(f"a newer Alnair wrote {path}: upgrade this one")
        return json_format.Parse(metadata[b"alnair.run"], pb.Run(), ignore_unknown_fields=True)
    except (KeyError, ValueError, json_format.ParseError):
        raise AlnairError(f"{path} is damaged: restore or remove it") from None


def _conclude(log: SampleLog, exit_status: int | None) -> pb.Run:
    run = pb.Run(
        state=pb.RUN_STATE_INTERRUPTED if exit_status is None else pb.RUN_STATE_FINISHED,
        exit_status=exit_status,
        sample_count=log.sample_count,
        end_time=log.run.start_time,
        summary=_summarise(log),
    )
    run.MergeFrom(log.run)
    if log.sample_count:
        run.end_time.FromNanoseconds(log.read(log.sample_count - 1, 1)[0][0])
    return run


def _summarise(log: SampleLog) -> dict[str, pb.FeatureSummary]:
    summaries: dict[str, pb.FeatureSummary] = {}
    counts = dict.fromkeys((feature.name for feature in log.run.features), 0)
    for batch in _batches(log):
        for name in counts:
            if known := batch[name].drop_null():
                summary = summaries.setdefault(name, pb.FeatureSummary(min=math.inf, max=-math.inf))
                counts[name] += len(known)
                summary.min = min(summary.min, pc.min(known).as_py())
                summary.max = max(summary.max, pc.max(known).as_py())
                summary.mean += (pc.mean(known).as_py() - summary.mean) * len(known) / counts[name]
                summary.last = known[-1].as_py()
    return summaries


def _batches(log: SampleLog) -> Iterator[pa.RecordBatch]:
    schema = _series_schema(log.run)
    for first_index in range(0, log.sample_count, _ROWS_A_GROUP):
        times_ns, *columns = zip(*log.read(first_index, _ROWS_A_GROUP), strict=True)
        arrays = [pa.array(values, mask=~np.isfinite(values)) for values in np.array(columns)]
        times = pa.array([time_ns // 1000 for time_ns in times_ns], _TIME)
        yield pa.record_batch([times, *arrays], schema=schema)


def _series_schema(run: pb.Run) -> pa.Schema:
    fields = [pa.field("time", _TIME, nullable=False)]
    for feature in run.features:
        about = {"unit": feature.unit, "source": feature.source, "kind": kind_name(feature.kind)}
        fields.append(pa.field(feature.name, pa.float64(), metadata=about))
    return pa.schema(fields)


def _summary_cells(run: pb.Run) -> Iterator[tuple[str, object, pa.DataType]]:
    yield "id", run.id, pa.string()
    yield "name", run.name, pa.string()
    yield "user", run.user, pa.string()
    yield "state", pb.RunState.Name(run.state).removeprefix("RUN_STATE_").lower(), pa.string()
    yield "simulated", run.simulated, pa.bool_()
    yield "start_time", run.start_time.ToMicroseconds(), _TIME
    yield "end_time", run.end_time.ToMicroseconds(), _TIME
    yield "exit_status", run.exit_status if run.HasField("exit_status") else None, pa.int32()
    yield "sample_count", run.sample_count, pa.int64()
    for feature in run.features:
        summary = run.summary.get(feature.name)
        for statistic in ("last",) if feature.kind == COUNTER else ("min", "mean", "max"):
            value = None if summary is None else getattr(summary, statistic)
            yield f"{feature.name}_{statistic}", value, pa.float64()


def _metadata(run: pb.Run) -> dict[str, str]:
    return {
        "alnair.format": str(FORMAT_VERSION),
        "alnair.simulated": str(run.simulated).lower(),
        "alnair.run": json_format.MessageToJson(
            run, preserving_proto_field_name=True, indent=None, sort_keys=True
        ),
    }


def _write(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Replace `path` whole, and only once it is on disk: the log is deleted next."""
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            with pq.ParquetWriter(file, schema, compression="zstd") as writer:
                for batch in batches:
                    writer.write_batch(batch)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
