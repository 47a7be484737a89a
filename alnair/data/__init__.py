"""Data sets and the loader. This file imports no library, so the service can share the formats."""

import os
import sys

# When torch forks its workers, gRPC's fork handlers print to the terminal and can hang the child,
# which makes no gRPC calls anyway. A program that has loaded gRPC already keeps its own choice.
if "grpc" not in sys.modules:
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
