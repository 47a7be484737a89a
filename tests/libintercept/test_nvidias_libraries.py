"""NVIDIA's own runtimes and bindings find our hooks, on the simulated driver."""

import os
import subprocess
import sys

import pytest

from tests.harness import ROOT
from tests.libintercept.tenant import CAP_BYTES, LIBRARY
from tools.locate import nvidia_header_folder

WHEELS = {11: "nvidia-cuda-runtime-cu11==11.8.89", 12: "nvidia-cuda-runtime-cu12==12.9.79"}

# Prints the functions whose addresses the runtime has kept in its own data, each with its library.
# It fills that table before it finds that the simulator lacks NVIDIA's private interface.
LIST_KEPT_FUNCTIONS = """
import ctypes, sys
from elftools.elf.elffile import ELFFile

class Found(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), ("base", ctypes.c_size_t),
                ("symbol", ctypes.c_char_p), ("address", ctypes.c_size_t)]

def find(address):
    found = Found()
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(found))
    return found

runtime = ctypes.CDLL(sys.argv[1])
runtime.cudaGetDeviceCount(ctypes.byref(ctypes.c_int()))
base = find(ctypes.cast(runtime.cudaGetDeviceCount, ctypes.c_void_p).value).base
data = ELFFile.load_from_path(sys.argv[1]).get_section_by_name(".bss")
for word in (ctypes.c_size_t * (data["sh_size"] // 8)).from_address(base + data["sh_addr"]):
    if word and (found := find(word)).address == word:
        print(found.symbol.decode(), found.file.decode())
"""


@pytest.fixture(params=[11, 12, 13])
def runtime(request):
    major = request.param
    if major not in WHEELS:
        return nvidia_header_folder("cuda.h").parent / f"lib/libcudart.so.{major}"
    folder = ROOT / f"build/cudart/{major}"
    pattern = "nvidia/cuda_runtime/lib/libcudart.so.*"
    if not any(folder.glob(pattern)):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
        subprocess.run([*pip, "--target", folder, WHEELS[major]], check=True)
    return next(folder.glob(pattern))


def kept_functions(tenant, runtime):
    lines = tenant.run_python(LIST_KEPT_FUNCTIONS, runtime).splitlines()
    return dict(line.split(maxsplit=1) for line in lines)


def test_the_runtime_is_handed_a_hook_in_place_of_each_hooked_function(tenant, runtime, hooks):
    with_us = kept_functions(tenant, runtime)
    del tenant.env["LD_PRELOAD"]
    without_us = kept_functions(tenant, runtime)

    ours = {symbol for symbol, library in with_us.items() if library == os.fspath(LIBRARY)}
    assert with_us.keys() == without_us.keys()
    assert ours - {"dlsym"} == hooks & without_us.keys()
    assert {"cuLaunchKernel", "cuLaunchKernel_ptsz", "cuGraphLaunch", "cuMemAlloc_v2"} <= ours


def test_cuda_bindings_sees_the_cap_and_meets_it(tenant):
    source = f"""
from cuda.bindings import driver as cu
cu.cuInit(0)
cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(0)[1])
print(cu.cuMemGetInfo()[2], cu.cuDeviceTotalMem(0)[1], cu.cuMemAlloc({CAP_BYTES + 1})[0].name)
"""
    assert tenant.run_python(source) == f"{CAP_BYTES} {CAP_BYTES} CUDA_ERROR_OUT_OF_MEMORY\n"


def test_pynvml_sees_the_cap(tenant):
    source = """
import pynvml
pynvml.nvmlInit()
device = pynvml.nvmlDeviceGetHandleByIndex(0)
for version in (None, pynvml.nvmlMemory_v2):
    memory = pynvml.nvmlDeviceGetMemoryInfo(device, version)
    print(memory.total, memory.free, memory.used)
"""
    assert tenant.run_python(source) == f"{CAP_BYTES} {CAP_BYTES} 0\n" * 2
