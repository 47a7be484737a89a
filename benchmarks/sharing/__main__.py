"""Print each group of results as a Markdown table. The exit status says whether all were met."""

import argparse
import sys

from benchmarks.sharing import accuracy, overhead, ramps

GROUPS = {
    "caps": accuracy.caps,
    "splits": accuracy.splits,
    "splits-without-process-figures": accuracy.splits_without_process_figures,
    "ramps": ramps.ramps,
    "modest-jobs": overhead.modest_jobs,
    "launch-cost": overhead.launch_cost,
    "cpu": overhead.cpu,
    "plot": ramps.plot,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all")
names = parser.parse_args().groups or list(GROUPS)
if unknown := set(names) - GROUPS.keys():
    parser.error(f"there is no group {unknown.pop()!r}")

misses = 0
for name in names:
    print(f"\n| {name} (simulated GPU) | without Alnair | measured | target | met |")
    print("|---|---|---|---|---|")
    for row in GROUPS[name]():
        verdict = "yes" if row.is_met else "**no**"
        print(
            f"| {row.case} | {row.without} | {row.measured} | {row.target} | {verdict} |",
            flush=True,
        )
        misses += not row.is_met
sys.exit(misses > 0)
