"""Which processes make up a stack, and what each is told."""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from alnair import simulator
from alnair.files import write_atomically
from alnair.settings import ClientSettings
from alnair.tokens import Caller, Role, TokenFile, digest, local_user
from alnair_cache import local_redis
from alnair_cli.stack.health import is_serving
from alnair_cli.stack.ports import free_ports
from alnair_cli.stack.supervisor import Child

DEFAULT_PORTS = {
    "cache": 7461,
    "scheduler": 7462,
    "recorder": 7463,
    "exporter": 7464,
    "catalog": 7465,
    "blobs": 7466,
    "metrics": 9876,
}


@dataclass(frozen=True)
class Plan:
    children: list[Child]
    clients: ClientSettings


def plan(state: Path, cache_size_bytes: int, simulate_gpu: bool) -> Plan:
    ports = dict(zip(DEFAULT_PORTS, free_ports(DEFAULT_PORTS.values()), strict=True))
    addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    redis = local_redis.prepare(state, cache_size_bytes, ports["catalog"], ports["blobs"])
    tokens = TokenFile(state)
    gpu = simulator.environment(state / "simulated-gpu") if simulate_gpu else {}
    variables = {
        "cache": redis.environment,
        "scheduler": gpu,
        "recorder": {},
        "exporter": {
            **gpu,
            "ALNAIR_METRICS_LISTEN": addresses["metrics"],
            "ALNAIR_SCHEDULER": addresses["scheduler"],
            "ALNAIR_TOKEN": tokens.issue(Caller("exporter", Role.MONITOR)),
        },
    }
    logs = state / "logs"
    logs.mkdir(exist_ok=True)
    children = [Child(name, command, {}, logs) for name, command in redis.commands.items()]
    children += [
        Child(
            name,
            [sys.executable, "-P", "-m", "alnair_cli", "serve", name],
            # An empty token, or one left in the user's shell would become an admin's.
            {
                "ALNAIR_STATE": str(state),
                "ALNAIR_LISTEN": addresses[name],
                "ALNAIR_TOKEN": "",
                **own,
            },
            logs,
            is_ready=partial(is_serving, addresses[name]),
        )
        for name, own in variables.items()
    ]
    clients = ClientSettings(
        cache=addresses["cache"],
        scheduler=addresses["scheduler"],
        recorder=addresses["recorder"],
        exporter=addresses["exporter"],
        metrics_url=f"http://{addresses['metrics']}/metrics",
        token=_owners_token(state, tokens),
    )
    return Plan(children, clients)


def _owners_token(state: Path, tokens: TokenFile) -> str:
    """Keep the token from one start to the next: running jobs and open shells hold it."""
    owner = Caller(local_user(), Role.ADMIN)
    kept = state / "token"
    if kept.exists() and tokens.callers().get(digest(token := kept.read_text())) == owner:
        return token
    token = tokens.issue(owner)
    write_atomically(kept, token)
    return token
