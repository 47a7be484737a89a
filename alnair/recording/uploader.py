"""Bring the recorder up to date with a local log, from wherever it says that it has got to."""

from collections.abc import Iterator
from contextlib import contextmanager

from alnair.errors import AlnairError
from alnair.recorder.v1 import recorder_pb2 as pb
from alnair.recorder.v1.recorder_pb2_grpc import RecorderServiceStub
from alnair.recording.log import SampleLog
from alnair.rpc.client import Connection

_SAMPLES_A_CALL = 1000
_TIMEOUT_S = 5.0
_FINISH_TIMEOUT_S = 30.0  # the recorder writes the whole run as Parquet before it answers


class Uploader:
    """Each call may raise an `AlnairError`, and may then be made again."""

    def __init__(self, log: SampleLog) -> None:
        self._log = log
        self._recorder: Connection[RecorderServiceStub] | None = None
        self._sent_count = 0

    def send(self) -> None:
        with self._connected() as recorder:
            while rows := self._log.read(self._sent_count, _SAMPLES_A_CALL):
                request = pb.AppendSamplesRequest(
                    run_id=self._log.run.id,
                    first_index=self._sent_count,
                    samples=(pb.Sample(time_ns=row[0], values=row[1:]) for row in rows),
                )
                response = recorder.call(recorder.stub.AppendSamples, request, _TIMEOUT_S)
                self._sent_count = response.sample_count

    def finish(self, exit_status: int) -> pb.Run:
        self.send()
        with self._connected() as recorder:
            request = pb.FinishRunRequest(run_id=self._log.run.id, exit_status=exit_status)
            return recorder.call(recorder.stub.FinishRun, request, _FINISH_TIMEOUT_S).run

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()
        self._recorder = None

    @contextmanager
    def _connected(self) -> Iterator[Connection[RecorderServiceStub]]:
        try:
            if self._recorder is None:
                self._recorder = Connection("recorder", RecorderServiceStub)
                self._sent_count = self._create_run(self._recorder).sample_count
            yield self._recorder
        except AlnairError:
            self.close()  # a stack that starts again may have another port and another token
            raise

    def _create_run(self, recorder: Connection[RecorderServiceStub]) -> pb.Run:
        run = self._log.run
        request = pb.CreateRunRequest(
            run_id=run.id,
            name=run.name,
            simulated=run.simulated,
            start_time=run.start_time,
            features=run.features,
        )
        return recorder.call(recorder.stub.CreateRun, request, _TIMEOUT_S).run
