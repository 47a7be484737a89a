"""The job's share, and libintercept's counters, as the scheduler has them."""

from alnair.recording.features import Readings
from alnair.scheduler.client import connect
from alnair.scheduler.v1.scheduler_pb2 import GetTenantRequest

_TIMEOUT_S = 0.5


class TenantSource:
    def __init__(self, tenant_id: str) -> None:
        self.pids: set[int] = set()
        self._request = GetTenantRequest(tenant=tenant_id)
        self._scheduler = connect()

    def read(self) -> Readings:
        self.pids = set()
        response = self._scheduler.call(self._scheduler.stub.GetTenant, self._request, _TIMEOUT_S)
        shares = response.tenant.shares
        self.pids = {process.pid for share in shares for process in share.processes}
        return {
            "tenant_guarantee_percent": sum(share.guarantee_percent for share in shares),
            "tenant_limit_percent": sum(share.limit_percent for share in shares),
            "tenant_refill_percent": sum(share.refill_percent for share in shares),
            "tenant_gpu_seconds": sum(share.used_ns for share in shares) / 1e9,
            "tenant_throttled_seconds": sum(share.throttled_ns for share in shares) / 1e9,
            "tenant_launches": sum(share.launches for share in shares),
            "tenant_memory_used_bytes": sum(share.memory_used_bytes for share in shares),
            "tenant_memory_cap_bytes": sum(share.memory_cap_bytes for share in shares),
            "tenant_memory_refusals": sum(share.memory_refusals for share in shares),
        }

    def close(self) -> None:
        self._scheduler.close()
