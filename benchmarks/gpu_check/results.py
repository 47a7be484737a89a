"""Does a program compute the same bits with the library as without it?"""

from benchmarks.gpu_check.bench import Bench, Share
from benchmarks.gpu_check.rows import Row, verdict

SHARE = Share(10)  # small, so that the program is held up as well as watched


def same_results(bench: Bench, check: str, mode: str, allocator: str = "native") -> list[Row]:
    def digest(share: Share | None) -> list[str]:
        with bench.start("train", mode, share, allocator) as job:
            return job.finish(bench.timeout_s(mode))[-1:]

    without = digest(None)
    if same := bool(without) and digest(SHARE) == without:
        measured = "identical"
    else:
        measured = "different" if digest(None) == without else "differ even without the library"
    return [Row(check, "weights' SHA-256", measured, "identical", verdict(same))]
