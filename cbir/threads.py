"""Spreading NumPy work over the usable cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")

_here = threading.local()

# Once glibc has freed one large block, it keeps smaller ones for reuse. Otherwise each NumPy temporary goes
# back to the kernel and is faulted in again, which can cost as much as the arithmetic on it.
np.empty(31 << 20, np.uint8)


def count() -> int:
    """How many threads to use: one inside a worker, and otherwise one for each core that we may run on."""
    if getattr(_here, "is_worker", False):
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def become_worker() -> None:
    """Mark this thread as one of several that share the cores, so that it starts no more."""
    _here.is_worker = True


def one_blas_thread() -> AbstractContextManager[Any]:
    """Keep BLAS from starting threads of its own on top of ours."""
    limit: AbstractContextManager[Any] = _controller().limit(limits=1, user_api="blas")
    return limit


def spread(function: Callable[[S], T], items: Sequence[S]) -> Iterator[T]:
    """`map` on threads, in order, and never more than a few results ahead of the reader."""
    if len(items) < 2 or count() == 1:
        yield from map(function, items)
        return
    ahead = 2 * count()
    with one_blas_thread():
        running = deque(_pool(os.getpid()).submit(function, item) for item in items[:ahead])
        for item in items[ahead:]:
            result = running.popleft().result()
            running.append(_pool(os.getpid()).submit(function, item))
            yield result
        while running:
            yield running.popleft().result()


def slices(length: int, most: int) -> list[slice]:
    """Cut `range(length)` into as few nearly equal slices as leaves none longer than `most`."""
    pieces = -(-length // max(1, most))
    return [slice(length * piece // pieces, length * (piece + 1) // pieces) for piece in range(pieces)]


@cache
def _pool(process: int) -> "ThreadPoolExecutor":
    """One pool a process, since a forked child does not inherit its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(count(), "cbir", become_worker)


@cache
def _controller() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
