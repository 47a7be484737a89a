"""Check libintercept on this machine's GPU, with unchanged PyTorch programs."""

import argparse
import sys

from alnair.errors import AlnairError, UnavailableError
from alnair_cli.demo import interrupts
from alnair_cli.demo.gpu_choice import check_pytorch_has_a_gpu
from alnair_cli.output import say
from benchmarks.gpu_check import bench, checks, meter, report


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    as_json = parser.parse_args().json
    interrupts.defer()
    try:
        _check_for_a_real_gpu()
        with bench.opened(bench.pytorch_program, bench.Pace()) as opened:
            return report.show(opened, checks.run(opened, checks.CHECKS), as_json)
    except AlnairError as error:
        say(f"gpu-check needs a real GPU that PyTorch can use and Alnair can share, but {error}")
        return 1


def _check_for_a_real_gpu() -> None:
    if not (devices := meter.devices()):
        raise UnavailableError("the NVIDIA driver finds none")
    if any(device.simulated for device in devices):
        raise UnavailableError("this one is simulated")
    check_pytorch_has_a_gpu()


if __name__ == "__main__":
    sys.exit(main())
