"""The scheduler, as its clients reach it."""

from alnair.rpc.client import Connection
from alnair.scheduler.v1.scheduler_pb2_grpc import SchedulerServiceStub
from alnair.settings import ClientSettings

Scheduler = Connection[SchedulerServiceStub]


def connect(settings: ClientSettings | None = None) -> Scheduler:
    return Connection("scheduler", SchedulerServiceStub, settings)
