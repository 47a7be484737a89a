"""`alnair serve exporter`."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial

import grpc

from alnair.exporter.v1.exporter_pb2 import DESCRIPTOR
from alnair.exporter.v1.exporter_pb2_grpc import add_ExporterServiceServicer_to_server
from alnair.gpu_probe import GpuProbe
from alnair.rpc.server import serve
from alnair.settings import ClientSettings, ServiceSettings
from alnair_exporter.collector import Collector
from alnair_exporter.collectors.cpu import CpuCollector
from alnair_exporter.collectors.cuda import CudaCollector
from alnair_exporter.collectors.gpu import GpuCollector
from alnair_exporter.endpoint import metrics_endpoint
from alnair_exporter.scraper import Scraper
from alnair_exporter.servicer import Servicer


class ExporterSettings(ServiceSettings):
    listen: str = "127.0.0.1:7464"
    metrics_listen: str = "127.0.0.1:9876"


def main() -> None:
    settings = ExporterSettings.load()
    serve(DESCRIPTOR.services_by_name["ExporterService"], settings, partial(_lifespan, settings))


def collectors(probe: GpuProbe) -> list[Collector]:
    return [GpuCollector(probe), CudaCollector(ClientSettings.load()), CpuCollector()]


@asynccontextmanager
async def _lifespan(settings: ExporterSettings, server: grpc.aio.Server) -> AsyncIterator[None]:
    with closing(GpuProbe()) as probe:
        scraper = Scraper(collectors(probe), node_name=socket.gethostname())
        add_ExporterServiceServicer_to_server(Servicer(scraper), server)
        with metrics_endpoint(settings.metrics_listen, scraper):
            yield
