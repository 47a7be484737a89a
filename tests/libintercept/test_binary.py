"""What the library offers to the dynamic loader, and asks of it."""

import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from alnair import conda
from tests.harness import ROOT
from tests.libintercept.tenant import LIBRARY
from tools.locate import nvidia_header_folder


@pytest.fixture(scope="module")
def elf():
    with LIBRARY.open("rb") as file:
        yield ELFFile(file)


def test_it_exports_the_hooks_and_dlsym_and_nothing_else(elf, hooks):
    symbols = elf.get_section_by_name(".dynsym").iter_symbols()
    exported = {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
    assert exported - {""} == hooks | {"dlsym"}


def test_it_needs_only_glibc(elf):
    needed = {tag.needed for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")}
    beyond_the_loader = {name for name in needed if not name.startswith("ld-linux")}
    assert beyond_the_loader == {"libc.so.6", "libdl.so.2", "libpthread.so.0"}


def test_it_needs_no_private_symbol_and_none_newer_than_glibc_2_28(elf):
    needs = elf.get_section_by_name(".gnu.version_r").iter_versions()
    versions = {version.name for _, of_library in needs for version in of_library}
    assert "GLIBC_PRIVATE" not in versions
    assert max([*map(int, name.removeprefix("GLIBC_").split("."))] for name in versions) <= [2, 28]


def test_it_limits_a_job_under_glibc_2_28(tenant, tmp_path):
    """The job and the simulator are built again for that glibc; the library is as it is shipped."""
    sysroot = conda.prefix("glibc") / "x86_64-conda-linux-gnu/sysroot"
    sources, driver, job = ROOT / "libintercept", tmp_path / "libcuda.so.1", tmp_path / "workload"
    compiler = ["cc", f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", "-pthread", "-D_GNU_SOURCE"]
    compiler += [f"-I{nvidia_header_folder(header)}" for header in ("cuda.h", "nvml.h")]
    # The sysroot has no kernel headers.
    compiler += ["-idirafter/usr/include", "-idirafter/usr/include/x86_64-linux-gnu"]
    shared = ["-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1", f"-I{sources}/sim"]
    simulator = [*sources.glob("sim/cuda/*.c"), *sources.glob("sim/gpu/*.c")]
    subprocess.run([*compiler, *shared, *simulator, "-o", driver], check=True)
    workload = [f"-I{sources}/src", sources / "tests/workload.c", driver]
    subprocess.run([*compiler, *workload, "-o", job], check=True)

    search_path = f"{sysroot}/lib64:{tmp_path}"
    loader = [sysroot / "lib64/ld-2.28.so", "--library-path", search_path]
    tenant.check_that_a_job_is_limited([*loader, job])
