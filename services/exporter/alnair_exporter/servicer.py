"""The exporter's gRPC handler."""

import asyncio
from typing import Any

from alnair.exporter.v1 import exporter_pb2 as pb
from alnair.exporter.v1.exporter_pb2_grpc import ExporterServiceServicer
from alnair_exporter.scraper import Scraper

_KINDS = {"gauge": pb.METRIC_KIND_GAUGE, "counter": pb.METRIC_KIND_COUNTER}


class Servicer(ExporterServiceServicer):
    def __init__(self, scraper: Scraper) -> None:
        self._scraper = scraper

    async def ReadMetrics(
        self, request: pb.ReadMetricsRequest, context: Any
    ) -> pb.ReadMetricsResponse:
        scrape = await asyncio.to_thread(self._scraper.scrape)
        return pb.ReadMetricsResponse(
            metrics=(
                pb.Metric(
                    name=metric.name,
                    help=metric.help,
                    kind=_KINDS[metric.kind],
                    series=(pb.Series(labels=labels, value=value) for labels, value in series),
                )
                for metric, series in scrape.items()
            )
        )
