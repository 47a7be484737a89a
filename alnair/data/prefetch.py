"""Work that runs ahead of the training loop, within bounds."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


def ahead(
    items: Iterable[T], size_bytes: Callable[[T], int], max_items: int, max_bytes: int
) -> Iterator[T]:
    """Yield `items` in order, having drawn later ones until either bound is reached.

    Drawing an item is what starts its work. One is always drawn ahead, however large.
    """
    drawn: deque[T] = deque()
    drawn_bytes = 0
    for item in items:
        drawn.append(item)
        drawn_bytes += size_bytes(item)
        while len(drawn) > 1 and (len(drawn) > max_items or drawn_bytes >= max_bytes):
            drawn_bytes -= size_bytes(drawn[0])
            yield drawn.popleft()
    while drawn:
        yield drawn.popleft()


@contextmanager
def threads(name: str, count: int) -> Iterator[Executor]:
    """Lend threads, which start only when they are given work, and end them afterwards."""
    pool = ThreadPoolExecutor(count, f"alnair-{name}")
    wait = True
    try:
        yield pool
    except (Exception, KeyboardInterrupt):
        wait = False  # a thread that is stuck must not keep the error from the user
        raise
    finally:
        pool.shutdown(wait, cancel_futures=True)
