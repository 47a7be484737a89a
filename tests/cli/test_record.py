import signal
import sys
from contextlib import contextmanager
from subprocess import PIPE

import pyarrow.parquet as pq
import pytest

from alnair import simulator
from alnair.recorder.v1 import recorder_pb2 as pb
from alnair.recorder.v1.recorder_pb2_grpc import RecorderServiceStub
from alnair.recording.features import FEATURES
from alnair.recording.parquet import read_run
from alnair.rpc.client import Connection
from tests.harness import ALNAIR, alnair, client_settings, running, service, stack, wait_for

BURN = f"{sys.executable} -S -c 'import time\nwhile time.process_time() < 0.25: pass'"


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    with service("recorder", tmp_path_factory.mktemp("recorder")) as recorder:
        yield recorder


@pytest.fixture
def env(recorder, request, tmp_path):
    return {**recorder.env_of(request.node.name), "TMPDIR": str(tmp_path)}


def runs(env):
    settings = client_settings({k: v for k, v in env.items() if k.startswith("ALNAIR_")})
    with Connection("recorder", RecorderServiceStub, settings) as client:
        return [reply.run for reply in client.stream(client.stub.ListRuns, pb.ListRunsRequest())]


@contextmanager
def recording_cat(env):
    """Record a job that lasts until its input is closed."""
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "text": True}
    with running([*ALNAIR, "record", "--", "cat"], env, **pipes) as process:
        wait_for(lambda: any(run.sample_count for run in runs(env)))
        yield process


def test_a_short_job_keeps_its_streams_and_status_and_has_rows(env, tmp_path):
    output = tmp_path / "copy.parquet"
    job = ["sh", "-c", "cat; exit 3"]
    result = alnair("record", "--output", output, "--", *job, env=env, input="hello")

    [run] = runs(env)
    assert (result.returncode, result.stdout) == (3, "hello")
    assert run.parquet_path in result.stderr
    assert (run.name, run.exit_status, run.simulated) == ("sh", 3, False)
    table = pq.read_table(run.parquet_path)
    assert table.equals(pq.read_table(output), check_metadata=True)
    assert table.column_names == ["time", *(feature.name for feature in FEATURES)]
    assert table.num_rows >= 2
    assert all(f.name in run.summary for f in FEATURES if f.source == "host")
    assert not any(f.name in run.summary for f in FEATURES if f.source in ("gpu", "tenant"))


def test_ended_children_and_orphans_count_once_and_the_recording_itself_not_at_all(env):
    # `cat` ends only when the orphan, which holds the pipe, has ended.
    alnair("record", "--", "sh", "-c", f"{BURN}; ({BURN} &) | cat", env=env, check=True)

    summary = runs(env)[0].summary
    cpu_s = sum(summary[f"process_cpu_{mode}_seconds"].last for mode in ("user", "system"))
    assert cpu_s == pytest.approx(0.55, abs=0.1)


def test_no_argument_or_variable_reaches_a_recording(recorder, env):
    alnair("record", "--", "true", "--key=hunter2", env={**env, "KEY": "hunter2"}, check=True)
    slip = alnair("record", "--", "KEY=hunter2", "true", env=env)

    assert (slip.returncode, slip.stderr.count("\n")) == (127, 1)
    assert [(run.name, run.exit_status) for run in runs(env)] == [("unnamed", 127), ("true", 0)]
    for path in (recorder.state / "runs").glob("*/*.parquet"):
        assert b"hunter2" not in path.read_bytes()


def test_a_job_ended_by_a_signal_leaves_a_finished_run(env, tmp_path):
    with recording_cat(env) as process:
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM

    [run] = runs(env)
    assert (run.state, run.exit_status) == (pb.RUN_STATE_FINISHED, 128 + signal.SIGTERM)
    assert (run.summary["process_count"].max, run.summary["process_count"].last) == (1, 0)
    assert all(f.name in run.summary for f in FEATURES if f.source == "process")
    assert list(tmp_path.iterdir()) == []


def test_a_killed_record_leaves_a_readable_file_and_the_job_running(env):
    with recording_cat(env) as process:
        process.kill()
        assert process.communicate("still here")[0] == "still here"

    wait_for(lambda: runs(env)[0].state == pb.RUN_STATE_INTERRUPTED)
    assert pq.read_table(runs(env)[0].parquet_path).num_rows >= 1


def test_samples_are_kept_while_the_recorder_is_away(tmp_path):
    with service("recorder", tmp_path / "a") as first, recording_cat(first.env) as process:
        first.process.kill()
        assert "keeping samples" in process.stderr.readline()
        # With another folder, the recorder comes back knowing nothing: all is sent again.
        with service("recorder", tmp_path / "b", listen=first.env["ALNAIR_RECORDER"]) as second:
            process.stdin.close()
            assert process.wait() == 0
            [run] = runs(second.env)

    times = pq.read_table(run.parquet_path)["time"].cast("int64").to_pylist()
    assert times == sorted(set(times))
    assert len(times) >= 3


def test_a_recorder_that_never_returns_costs_neither_the_status_nor_the_samples(tmp_path):
    with (
        service("recorder", tmp_path / "state") as recorder,
        recording_cat({**recorder.env, "TMPDIR": str(tmp_path)}) as process,
    ):
        recorder.process.kill()
        _, words = process.communicate()

    [rescued] = tmp_path.glob("*.parquet")
    assert process.returncode == 0
    assert str(rescued) in words
    assert read_run(rescued).sample_count >= 2


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ([], "alnair up"),
        (["--memory", "1Gi"], "add --compute"),
        (["--name", "a\nb"], "printable"),
        (["--output", "missing/run.parquet"], "another folder"),
        (["--output", "."], "a file's name"),
    ],
)
def test_what_cannot_be_recorded_gets_one_line_before_the_job_starts(tmp_path, flags, advice):
    result = alnair("record", *flags, "--", "echo", "started", cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert advice in result.stderr


def test_a_job_pointed_at_the_simulated_gpu_is_labelled_even_with_no_share(env, tmp_path):
    alnair("record", "--", "true", env={**env, **simulator.environment(tmp_path / "gpu")})
    assert runs(env)[0].simulated


def test_a_job_with_a_share_has_every_feature_and_is_labelled_simulated(tmp_path):
    job = [sys.executable, "-m", "alnair_cli.demo.simulated_job", "--kernel-us", 500]
    job += ["--seconds", 3, "--allocate-bytes", 2**26]
    with stack(tmp_path, "--simulate-gpu") as up:
        result = alnair("record", "--compute", 30, "--memory", "2Gi", "--", *job, env=up.env)
        [run] = runs(up.env)

    assert result.returncode == 0, result.stderr
    assert "(simulated GPU)" in result.stderr
    assert run.simulated
    assert pq.read_schema(run.parquet_path).metadata[b"alnair.simulated"] == b"true"
    assert set(run.summary) == {feature.name for feature in FEATURES}
    assert run.summary["tenant_guarantee_percent"].max == 30
    assert run.summary["tenant_memory_cap_bytes"].max == 2**31
    for name in ("gpu_memory_used_bytes", "tenant_memory_used_bytes"):
        assert run.summary[name].max >= 2**26
    for name in ("gpu_compute_percent", "tenant_gpu_seconds", "tenant_launches"):
        assert run.summary[name].max > 0
