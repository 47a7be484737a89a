"""Every check, in the order in which they run."""

from collections.abc import Callable, Mapping
from functools import partial

from alnair.errors import AlnairError
from alnair_cli.output import say
from benchmarks.gpu_check.bench import Bench, Share
from benchmarks.gpu_check.compute import cap, idle, overhead, split
from benchmarks.gpu_check.memory import memory_cap
from benchmarks.gpu_check.results import same_results
from benchmarks.gpu_check.rows import Row, Verdict

Check = Callable[[Bench, str], list[Row]]

# A tenant with the whole GPU never waits, so this one takes the launch path that others take.
METERED = Share(50, limit_percent=100)

CHECKS: dict[str, Check] = {
    "GPU idle at the start": idle,
    "results, eager": partial(same_results, mode="eager"),
    "results, CUDA graphs": partial(same_results, mode="graphs"),
    "results, expandable": partial(same_results, mode="eager", allocator="expandable"),
    "cap 10, eager": partial(cap, load="eager", percent=10),
    "cap 30, eager": partial(cap, load="eager", percent=30),
    "cap 70, eager": partial(cap, load="eager", percent=70),
    "cap 30, CUDA graphs": partial(cap, load="graphs", percent=30),
    "split 30/70": split,
    "memory, native": partial(memory_cap, allocator="native"),
    "memory, expandable": partial(memory_cap, allocator="expandable"),
    "memory, cudaMallocAsync": partial(memory_cap, allocator="cudaMallocAsync"),
    "overhead, GPU-bound": partial(overhead, load="eager", share=METERED, most_percent=2),
    "overhead, launch-bound": partial(
        overhead, load="launch-bound", share=METERED, most_percent=10
    ),
    # Last, so that a slow compiler takes no other check's time.
    "results, torch.compile": partial(same_results, mode="compile"),
    "cap 30, torch.compile": partial(cap, load="compile", percent=30),
}


def run(bench: Bench, checks: Mapping[str, Check]) -> list[Row]:
    rows = []
    for number, (name, check) in enumerate(checks.items(), start=1):
        say(f"check {number} of {len(checks)}: {name}")
        try:
            bench.await_vacancy()
            rows += check(bench, name)
        except Exception as error:  # whatever one check meets, the others are still worth having
            cause = str(error) if isinstance(error, AlnairError) else repr(error)
            rows.append(Row(name, "-", cause, "-", Verdict.FAIL))
    return rows
