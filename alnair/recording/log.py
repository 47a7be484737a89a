"""The append-only log that holds a run's samples until they become Parquet.

A killed Parquet writer leaves nothing readable; a log that is cut anywhere keeps every whole
sample before the cut. All numbers are little-endian:

    "ALNAIRLG", u32 version, u32 length, a Run message of that length, u32 CRC-32 of all these
    for each sample: i64 time in ns, one f64 for each feature, u32 CRC-32 of all these
"""

import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, Self

from alnair.errors import AlnairError, InvalidInputError
from alnair.recorder.v1 import recorder_pb2 as pb

FORMAT_VERSION = 1

_MAGIC = b"ALNAIRLG"
_PREAMBLE = struct.Struct("<8sII")
_CRC_BYTES = 4
_MAX_HEADER_BYTES = 2**20


class SampleLog:
    """One thread may append while others read. It holds no file open between calls."""

    def __init__(self, path: Path, run: pb.Run, header_bytes: int) -> None:
        self.path = path
        self.run = run
        self.sample_count = 0
        self._header_bytes = header_bytes
        self._sample = struct.Struct(f"<q{len(run.features)}d")
        self._record_bytes = self._sample.size + _CRC_BYTES

    @classmethod
    def create(cls, path: Path, run: pb.Run) -> Self:
        message = run.SerializeToString()
        header = _sealed(_PREAMBLE.pack(_MAGIC, FORMAT_VERSION, len(message)) + message)
        partial = path.with_suffix(".partial")
        partial.write_bytes(header)
        partial.replace(path)
        return cls(path, run, len(header))

    @classmethod
    def recover(cls, path: Path) -> Self:
        """Open a log, and drop all that follows its last sound sample."""
        with path.open("r+b") as file:
            run = _read_header(file, path)
            log = cls(path, run, file.tell())
            while len(record := file.read(log._record_bytes)) == log._record_bytes:
                if not _is_sound(record):
                    break
                log.sample_count += 1
            file.truncate(log._offset(log.sample_count))
        return log

    def append(self, samples: Sequence[pb.Sample]) -> None:
        if any(len(sample.values) != len(self.run.features) for sample in samples):
            raise InvalidInputError("give each sample one value for each of its run's features")
        records = (_sealed(self._sample.pack(s.time_ns, *s.values)) for s in samples)
        # Not at the file's end: a write that met a full disk may have left half a record there.
        with self.path.open("r+b") as file:
            file.seek(self._offset(self.sample_count))
            file.write(b"".join(records))
        self.sample_count += len(samples)

    def read(self, first_index: int, max_count: int) -> list[tuple[Any, ...]]:
        """Return samples as rows: the time, and then the values."""
        count = max(min(max_count, self.sample_count - first_index), 0)
        with self.path.open("rb") as file:
            file.seek(self._offset(first_index))
            return [self._sample.unpack_from(file.read(self._record_bytes)) for _ in range(count)]

    def _offset(self, index: int) -> int:
        return self._header_bytes + index * self._record_bytes


def _read_header(file: BinaryIO, path: Path) -> pb.Run:
    preamble = file.read(_PREAMBLE.size)
    if len(preamble) == _PREAMBLE.size and preamble.startswith(_MAGIC):
        _, version, length = _PREAMBLE.unpack(preamble)
        if version > FORMAT_VERSION:
            raise AlnairError(f"a newer Alnair wrote {path}: upgrade this one")
        rest = file.read(min(length, _MAX_HEADER_BYTES) + _CRC_BYTES)
        if _is_sound(preamble + rest):
            return pb.Run.FromString(rest[:-_CRC_BYTES])
    raise AlnairError(f"{path} is damaged: restore or remove it")


def _sealed(record: bytes) -> bytes:
    return record + zlib.crc32(record).to_bytes(_CRC_BYTES, "little")


def _is_sound(record: bytes) -> bool:
    return record == _sealed(record[:-_CRC_BYTES])
