"""Serve scrapes to Prometheus over HTTP."""

from collections.abc import Iterator
from contextlib import contextmanager

import prometheus_client
from prometheus_client.registry import Collector

from alnair.errors import AlnairError
from alnair_exporter.collector import Metric
from alnair_exporter.scraper import Scraper


@contextmanager
def metrics_endpoint(listen: str, scraper: Scraper) -> Iterator[None]:
    registry = prometheus_client.CollectorRegistry()
    registry.register(_Families(scraper))
    host, _, port = listen.rpartition(":")
    try:
        if not 0 < int(port) < 2**16:  # the resolver would wrap it round
            raise ValueError(port)
        server, _thread = prometheus_client.start_http_server(int(port), host.strip("[]"), registry)
    except (OSError, ValueError):
        raise AlnairError(
            f"cannot listen on {listen}: set ALNAIR_METRICS_LISTEN to a free HOST:PORT"
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class _Families(Collector):
    def __init__(self, scraper: Scraper) -> None:
        self._scraper = scraper

    def describe(self) -> Iterator[prometheus_client.Metric]:
        return map(_family, self._scraper.metrics)

    def collect(self) -> Iterator[prometheus_client.Metric]:
        for metric, series in self._scraper.scrape().items():
            family = _family(metric)
            for labels, value in series:
                family.add_sample(metric.name, labels, value)
            yield family


def _family(metric: Metric) -> prometheus_client.Metric:
    name = metric.name.removesuffix("_total") if metric.kind == "counter" else metric.name
    return prometheus_client.Metric(name, metric.help, metric.kind)
