"""Programs that never use a GPU, and other preloaded libraries, do not notice this one."""

import sys

import pytest

from tests.libintercept.tenant import LIBRARY, PROGRAMS, output_of

PRELOADED = {"LD_PRELOAD": str(LIBRARY)}

# Each looks at its own process.
THREADS_AND_FILES = {
    "bash": ["bash", "-c", "cd /proc/$$; tasks=(task/*); echo ${#tasks[@]} fd/*"],
    "ls": ["ls", "/proc/self/fd"],
    "python": [
        sys.executable,
        "-c",
        "import ctypes, os; print(len(os.listdir('/proc/self/task')), os.listdir('/proc/self/fd'))",
    ],
}


@pytest.mark.parametrize("program", THREADS_AND_FILES)
def test_it_prints_nothing_starts_no_thread_and_opens_no_file(tmp_path, program):
    # Any attempt to join would complain that this folder has no grant.
    in_a_tenant = {**PRELOADED, "ALNAIR_TENANT_DIR": str(tmp_path)}
    command = THREADS_AND_FILES[program]
    assert output_of(command, in_a_tenant) == output_of(command)


def python_output(source, *variables):
    return output_of([sys.executable, "-c", source], *variables)


@pytest.mark.parametrize("order", [1, -1], ids=["after us", "before us"])
def test_rtld_next_is_relative_to_the_library_that_asks(order):
    preload = ":".join(map(str, [LIBRARY, PROGRAMS / "libnext_in_line.so"][::order]))
    source = "import os; print(os.getpgrp() - os.getpgid(0))"
    assert python_output(source, {"LD_PRELOAD": preload}) == "1\n"


def test_dlerror_is_unchanged():
    source = """
import ctypes
libc = ctypes.CDLL("libc.so.6")
for name in ("no_such_function", "cuMemAlloc_v2", "nvmlDeviceGetMemoryInfo", "cuserid"):
    try:
        print(bool(libc[name]))
    except AttributeError as error:
        print(error)
"""
    alone = python_output(source)
    assert alone.count("undefined symbol") == 3
    assert python_output(source, PRELOADED) == alone


def test_a_probe_for_the_driver_does_not_find_our_exports():
    source = "import ctypes; print(hasattr(ctypes.CDLL(None), 'cuMemAlloc_v2'))"
    assert python_output(source, PRELOADED) == "False\n"
