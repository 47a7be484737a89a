import subprocess

import pytest


@pytest.fixture(scope="module")
def unlimitable(tmp_path_factory):
    """A folder with programs that cannot be preloaded into, and MPS's control file."""
    folder = tmp_path_factory.mktemp("programs")
    builds = {"static": ["-static"], "musl": ["-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1"]}
    for name, flags in builds.items():
        command = ["cc", "-xc", "-", "-nostdlib", "-e", "main", "-o", folder / name, *flags]
        subprocess.run(command, input=b"int main(void) { return 0; }", check=True)
    (folder / "script").write_text(f"#!{folder}/static\n")
    (folder / "script").chmod(0o755)
    (folder / "control").touch()
    return folder
