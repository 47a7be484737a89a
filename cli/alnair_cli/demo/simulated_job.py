"""A CUDA program for the simulated GPU: it allocates, then launches kernels as fast as it may."""

import argparse
import ctypes
import os
import sys
import time
from ctypes import byref, c_size_t, c_uint64, c_void_p

STEP_US = 40_000  # of GPU work between synchronisations, as in a training step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel-us", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--allocate-bytes", type=int, default=2**28)
    parser.add_argument("--report-steps", action="store_true", help="print when each step ended")
    arguments = parser.parse_args()
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *values: object) -> None:
        if status := getattr(cuda, name)(*values):
            sys.exit(f"{name} failed with CUDA error {status}")

    context, module, kernel = c_void_p(), c_void_p(), c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)
    if arguments.allocate_bytes:
        call("cuMemAlloc_v2", byref(c_uint64()), c_size_t(arguments.allocate_bytes))
    call("cuModuleLoadData", byref(module), b"")
    call("cuModuleGetFunction", byref(kernel), module, b"work")
    length_ns = c_uint64(arguments.kernel_us * 1000)
    parameters = (c_void_p * 1)(ctypes.addressof(length_ns))

    print(os.getpid(), flush=True)
    deadline = time.monotonic() + arguments.seconds
    while time.monotonic() < deadline:
        for _ in range(max(STEP_US // arguments.kernel_us, 1)):
            call("cuLaunchKernel", kernel, 64, 1, 1, 256, 1, 1, 0, None, parameters, None)
        call("cuCtxSynchronize")
        if arguments.report_steps:
            print(time.monotonic(), flush=True)


if __name__ == "__main__":
    main()
