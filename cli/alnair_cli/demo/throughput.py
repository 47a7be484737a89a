"""The speed of a job that prints its pid, and then the monotonic time at which each step ends."""

from alnair.errors import AlnairError
from alnair_cli.demo.child import Child


def steps_per_s(job: Child, began_s: float, ended_s: float) -> float:
    """Count whole steps only, over the time that they took: long steps then cost no precision."""
    job.check_running()
    ends_s = [end_s for end_s in map(float, job.lines()[1:]) if began_s <= end_s <= ended_s]
    # A job that stalled for most of the window must not be judged by the rest.
    if len(ends_s) < 2 or ends_s[-1] - ends_s[0] < (ended_s - began_s) / 2:
        raise AlnairError(
            f"a job stalled: it made {len(ends_s)} steps in {ended_s - began_s:.0f} s"
        )
    return (len(ends_s) - 1) / (ends_s[-1] - ends_s[0])
