"""A real scheduler on a simulated GPU, and jobs under its shares."""

from contextlib import ExitStack, contextmanager
from subprocess import PIPE

from alnair import simulator
from alnair.scheduler.client import connect
from alnair.scheduler.v1 import scheduler_pb2 as pb
from tests.harness import ALNAIR, ROOT, client_settings, running, service, wait_for

WORKLOAD = ROOT / "build/plain/libintercept/tests/workload"
GIB = 2**30


class Rig:
    def __init__(self, folder, stack, settings):
        self.state = folder / "state"
        self.gpu_env = simulator.environment(folder / "gpu", **settings)
        self.account = simulator.Account(folder / "gpu")
        self._stack = stack
        self.scheduler = stack.enter_context(service("scheduler", self.state, self.gpu_env))
        self.env = self.scheduler.env

    def restart(self):
        """Start the scheduler again, once it has been killed."""
        self.scheduler.process.wait()
        again = service("scheduler", self.state, self.gpu_env, self.env["ALNAIR_SCHEDULER"])
        self.scheduler = self._stack.enter_context(again)

    def call(self, method, env=None, **fields):
        with connect(client_settings(env or self.env)) as client:
            return client.call(
                getattr(client.stub, method), getattr(pb, f"{method}Request")(**fields)
            )

    def stream(self, method, **fields):
        with connect(client_settings(self.env)) as client:
            request = getattr(pb, f"{method}Request")(**fields)
            yield from client.stream(getattr(client.stub, method), request, timeout_s=60)

    def tenants(self):
        return self.call("ListTenants").tenants

    def share(self, name):
        return self.call("GetTenant", tenant=name).tenant.shares[0]

    @contextmanager
    def job(self, name, *flags, **shape):
        """Run the C workload under `alnair run`, until the scheduler has heard from it."""
        words = [f"{key}={value}" for key, value in shape.items()]
        command = [*ALNAIR, "run", "--name", name, *flags, "--", WORKLOAD, *words]
        with running(command, self.env, stdin=PIPE, stdout=PIPE, text=True) as process:
            process.job_pid = int(process.stdout.readline())
            wait_for(lambda: self.share(name).processes)
            yield process


@contextmanager
def gpu_rig(folder, **settings):
    with ExitStack() as stack:
        yield Rig(folder, stack, settings)
