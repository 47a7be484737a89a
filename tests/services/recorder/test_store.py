from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from alnair.errors import AlnairError
from alnair.recorder.v1 import recorder_pb2 as pb
from alnair.tokens import Caller, Role
from alnair_recorder.store import SILENCE_S, Store

ADA = Caller("ada", Role.USER)


def begin(store, run_id="a" * 32):
    feature = pb.Feature(name="level", kind=pb.FEATURE_KIND_GAUGE)
    store.create(
        ADA, pb.Run(id=run_id, name="train", start_time={"seconds": 1}, features=[feature])
    )
    store.append(ADA, run_id, 0, [pb.Sample(values=[1])])
    return run_id


def test_a_silent_run_is_written_out_and_resumes_when_it_speaks(tmp_path):
    clock = SimpleNamespace(now=0)
    store = Store(tmp_path, lambda: clock.now)
    run_id = begin(store)

    def state_after(seconds):
        clock.now += seconds
        store.interrupt()
        return store.get(ADA, run_id).state

    assert state_after(SILENCE_S - 1) == pb.RUN_STATE_RECORDING
    assert state_after(1) == pb.RUN_STATE_INTERRUPTED
    assert pq.read_table(store.get(ADA, run_id).parquet_path).num_rows == 1
    store.append(ADA, run_id, 1, [pb.Sample(values=[2])])
    assert state_after(1) == pb.RUN_STATE_RECORDING
    assert pq.read_table(Store(tmp_path).get(ADA, run_id).parquet_path).num_rows == 2


def test_a_damaged_run_is_kept_untouched_and_hides_no_other(tmp_path):
    store = Store(tmp_path)
    damaged, sound = begin(store, "a" * 32), begin(store, "b" * 32)
    (tmp_path / damaged / "samples.log").write_bytes(b"noise")

    store = Store(tmp_path)
    assert [run.id for run in store.visible_to(ADA)] == [sound]
    with pytest.raises(AlnairError, match="unreadable"):
        begin(store, damaged)
    assert (tmp_path / damaged / "samples.log").read_bytes() == b"noise"


def test_a_finished_run_is_two_files_that_move_with_their_folder(tmp_path):
    (tmp_path / "old").mkdir()
    store = Store(tmp_path / "old")
    run_id = store.finish(ADA, begin(store), 0).id
    folder = (tmp_path / "old").rename(tmp_path / "new") / run_id

    assert sorted(path.name for path in folder.iterdir()) == ["samples.parquet", "summary.parquet"]
    assert Store(folder.parent).get(ADA, run_id).parquet_path == str(folder / "samples.parquet")
