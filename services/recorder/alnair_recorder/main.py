"""`alnair serve recorder`."""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

import grpc

from alnair.errors import AlnairError
from alnair.recorder.v1.recorder_pb2 import DESCRIPTOR
from alnair.recorder.v1.recorder_pb2_grpc import add_RecorderServiceServicer_to_server
from alnair.rpc.server import serve
from alnair.settings import ServiceSettings
from alnair_recorder.servicer import Servicer
from alnair_recorder.store import Store


class RecorderSettings(ServiceSettings):
    listen: str = "127.0.0.1:7463"


def main() -> None:
    settings = RecorderSettings.load()
    lifespan = partial(_lifespan, settings.state.absolute() / "runs")
    serve(DESCRIPTOR.services_by_name["RecorderService"], settings, lifespan)


@asynccontextmanager
async def _lifespan(folder: Path, server: grpc.aio.Server) -> AsyncIterator[None]:
    with _sole_use_of(folder):
        store = Store(folder)
        add_RecorderServiceServicer_to_server(Servicer(store), server)
        watch = asyncio.create_task(_watch_for_silence(store))
        try:
            yield
        finally:
            watch.cancel()
            store.interrupt(silence_s=0)


async def _watch_for_silence(store: Store) -> None:
    while True:
        await asyncio.sleep(1)
        await asyncio.to_thread(store.interrupt)


@contextmanager
def _sole_use_of(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlnairError(
                f"another recorder uses {folder}: stop it, or set ALNAIR_STATE to another folder"
            ) from None
        yield
