"""The rows, as a table or as JSON."""

import time
from collections.abc import Sequence
from dataclasses import asdict

from alnair_cli.output import print_json, print_table
from benchmarks.gpu_check.bench import Bench
from benchmarks.gpu_check.rows import Row, Verdict


def show(bench: Bench, rows: Sequence[Row], as_json: bool) -> int:
    """Print the rows, and return the exit status."""
    failures = sum(row.verdict is Verdict.FAIL for row in rows)
    elapsed_s = time.monotonic() - bench.began_s
    if as_json:
        summary = {"gpu": bench.gpu_name, "elapsed_s": elapsed_s, "passed": not failures}
        print_json({**summary, "rows": list(map(asdict, rows))})
    else:
        print_table(
            ("check", "reading", "measured", "target", "verdict"),
            ((row.check, row.reading, row.measured, row.target, row.verdict) for row in rows),
        )
        print(f"{bench.gpu_name}: {failures} of {len(rows)} rows failed, in {elapsed_s:.0f} s")
    return 1 if failures else 0
