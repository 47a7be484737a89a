import signal
import socket
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from alnair import simulator
from alnair.errors import UnauthenticatedError
from alnair.exporter.v1.exporter_pb2 import ReadMetricsRequest
from alnair.exporter.v1.exporter_pb2_grpc import ExporterServiceStub
from alnair.rpc.client import Connection
from alnair_cli.stack.ports import free_ports
from tests.harness import ALNAIR, alnair, client_settings, running, service, stack, wait_for

CPU_TICKS = "alnair_cpustat_time_user_hertz_total"
PER_PROCESS = {
    "alnair_gpu_util": {"pid", "gpu_uuid"},
    "alnair_gpu_mem_used": {"pid", "gpu_uuid"},
    "alnair_cuda_launch_kernel_cnt": {"pid", "pod_name", "namespace"},
    "alnair_cuda_mem_used": {"pid", "pod_name", "namespace"},
    "alnair_cuda_available_token": {"pid", "pod_name", "namespace"},
}


def scrape(url):
    with build_opener(ProxyHandler({})).open(url) as response:
        families = text_string_to_metric_families(response.read().decode())
    samples = [sample for family in families for sample in family.samples]
    assert len({(s.name, frozenset(s.labels.items())) for s in samples}) == len(samples)
    return samples


def values(samples, name, **labels):
    return [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]


def works(url, collector):
    return values(scrape(url), "alnair_collector_success", collector=collector) == [1]


@contextmanager
def exporter_alone(state, env):
    listen = f"127.0.0.1:{free_ports([0])[0]}"
    with service("exporter", state, {"ALNAIR_METRICS_LISTEN": listen, **env}) as exporter:
        yield exporter, f"http://{listen}/metrics"


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    """An exporter with no scheduler, and a driver that cannot load."""
    state = tmp_path_factory.mktemp("exporter")
    (state / "libnvidia-ml.so.1").touch()
    with exporter_alone(state, {"LD_LIBRARY_PATH": str(state)}) as started:
        yield started


def test_with_no_gpu_and_no_scheduler_the_host_is_read_all_the_same(lone):
    samples = scrape(lone[1])

    successes = (s for s in samples if s.name == "alnair_collector_success")
    assert {s.labels["collector"]: s.value for s in successes} == {"gpu": 0, "cuda": 0, "cpu": 1}
    assert len(values(samples, "alnair_collector_duration_seconds")) == 3
    assert len(values(samples, CPU_TICKS, mode="user")) == psutil.cpu_count()
    assert {s.labels["nodeName"] for s in samples} == {socket.gethostname()}
    assert not any(s.name in PER_PROCESS for s in samples)
    wait_for(lambda: values(scrape(lone[1]), CPU_TICKS) != values(samples, CPU_TICKS))


def test_grpc_gives_the_same_series_but_wants_a_token(lone):
    exporter, url = lone
    with Connection("exporter", ExporterServiceStub, client_settings(exporter.env)) as client:
        metrics = client.call(client.stub.ReadMetrics, ReadMetricsRequest()).metrics
    series = [(metric.name, dict(series.labels)) for metric in metrics for series in metric.series]
    assert series == [(sample.name, sample.labels) for sample in scrape(url)]

    settings = client_settings({**exporter.env, "ALNAIR_TOKEN": "wrong"})
    with (
        Connection("exporter", ExporterServiceStub, settings) as client,
        pytest.raises(UnauthenticatedError),
    ):
        client.call(client.stub.ReadMetrics, ReadMetricsRequest())


def test_a_metrics_port_that_is_taken_gets_one_line(lone, tmp_path):
    env = {"ALNAIR_STATE": str(tmp_path), "ALNAIR_LISTEN": "127.0.0.1:0"}
    result = alnair(
        "serve", "exporter", env={**env, "ALNAIR_METRICS_LISTEN": lone[1].split("/")[2]}
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "ALNAIR_METRICS_LISTEN" in result.stderr


def test_a_hung_and_then_crashed_driver_fails_one_collector_until_it_recovers(tmp_path):
    with exporter_alone(tmp_path, simulator.environment(tmp_path / "gpu")) as (exporter, url):
        wait_for(lambda: works(url, "gpu"))
        [reader] = psutil.Process(exporter.process.pid).children()
        reader.send_signal(signal.SIGSTOP)
        wait_for(lambda: reader.status() == psutil.STATUS_STOPPED)

        samples = scrape(url)
        assert values(samples, "alnair_collector_success", collector="gpu") == [0]
        assert not values(samples, "alnair_gpu_info")
        assert values(samples, CPU_TICKS)
        reader.kill()
        wait_for(lambda: values(scrape(url), "alnair_gpu_info", simulated="true"))


def test_a_tenant_shows_live_in_metrics_and_then_leaves_no_series(tmp_path):
    job = [sys.executable, "-m", "alnair_cli.demo.simulated_job", "--kernel-us", 500]
    job += ["--seconds", 120, "--allocate-bytes", 2**26]
    with stack(tmp_path / "state", "--simulate-gpu") as up:
        url = up.env["ALNAIR_METRICS_URL"]
        command = [*ALNAIR, "run", "--compute", 30, "--", *job]
        with running(command, up.env) as run:
            wait_for(lambda: any(values(scrape(url), "alnair_gpu_util")))
            pid = str(run.pid)
            wait_for(lambda: values(scrape(url), "alnair_cuda_mem_used", pid=pid) == [2**26])
            samples = scrape(url)
            own = {s.name: s.labels.keys() - {"nodeName"} for s in samples if "pid" in s.labels}
            assert own == PER_PROCESS
            assert {s.labels.get("pid") for s in samples} == {pid, None}
            launches = values(samples, "alnair_cuda_launch_kernel_cnt")
            wait_for(lambda: values(scrape(url), "alnair_cuda_launch_kernel_cnt") > launches)

        wait_for(lambda: not any("pid" in sample.labels for sample in scrape(url)))
        assert works(url, "gpu")
        assert works(url, "cuda")
