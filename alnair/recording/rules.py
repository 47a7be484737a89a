"""What makes a run acceptable. The recorder checks all of it; a client can check a name early."""

import re
from collections.abc import Sequence

from alnair.errors import InvalidInputError
from alnair.recorder.v1 import recorder_pb2 as pb

MAX_NAME_CHARACTERS = 128
MAX_FEATURES = 1024

_RUN_ID = re.compile(r"[0-9a-f]{32}")
_FEATURE_NAME = re.compile(r"(?!time$)[a-z][a-z0-9_]{0,63}")
_LATEST_START_S = 2**33  # Parquet's nanoseconds overflow soon after


def check_run(run: pb.Run) -> None:
    if not _RUN_ID.fullmatch(run.id):  # it names the run's folder
        raise InvalidInputError("a run's id is 32 lower-case hex digits: make one at random")
    check_name(run.name)
    start = run.start_time
    if not (0 < start.seconds < _LATEST_START_S and 0 <= start.nanos < 10**9):
        raise InvalidInputError("the run's start time is missing or out of range: check the clock")
    _check_features(run.features)


def check_name(name: str) -> None:
    if not (name and _is_text(name, MAX_NAME_CHARACTERS)):
        raise InvalidInputError(
            f"a run's name is 1 to {MAX_NAME_CHARACTERS} printable characters: choose another"
        )


def _check_features(features: Sequence[pb.Feature]) -> None:
    if not 0 < len({feature.name for feature in features}) == len(features) <= MAX_FEATURES:
        raise InvalidInputError(f"give a run 1 to {MAX_FEATURES} features, with different names")
    for feature in features:
        if not (
            _FEATURE_NAME.fullmatch(feature.name)
            and _is_text(feature.unit, 64)
            and _is_text(feature.source, 64)
            and feature.kind in (pb.FEATURE_KIND_GAUGE, pb.FEATURE_KIND_COUNTER)
        ):
            raise InvalidInputError(
                f"the feature {feature.name[:64]!r} is not valid: see Feature in recorder.proto"
            )


def _is_text(text: str, max_characters: int) -> bool:
    return len(text) <= max_characters and text.isprintable()
