"""A parallel map over slices. The slices, and so the results, do not depend on the threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from queue import Empty, SimpleQueue
from typing import TypeVar

import numba

Progress = Callable[[float], None]
"""Told the share done, on the caller's thread. It may raise to cancel the work."""

Result = TypeVar("Result")

MOST_PARTS = 64


@cache
def _pool() -> ThreadPoolExecutor:
    """Kept between calls, since many last about as long as a thread takes to start."""
    return ThreadPoolExecutor(MOST_PARTS, "shoal-kernel")


os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads


def unwatched(done: float) -> None:
    """The progress callback of a caller that has none."""


def during(progress: Progress, start: float, end: float) -> Progress:
    """The callback for a step that takes this part of the time."""
    return lambda done: progress(start + done * (end - start))


def in_parts(
    work: Callable[[slice], Result], count: int, least: int, progress: Progress
) -> list[Result]:
    """`work` on consecutive slices of `range(count)`, each a multiple of `least` but the last."""
    if count <= least:
        progress(0.0)
        return [work(slice(0, count))]
    size = least * -(-count // (least * MOST_PARTS))
    starts = range(0, count, size)
    waiting: SimpleQueue[int] = SimpleQueue()
    for start in starts:
        waiting.put(start)
    results: dict[int, Result] = {}
    stopped = False

    def take_parts(report: Progress) -> None:
        nonlocal stopped
        try:
            while not stopped:
                report(len(results) / len(starts))
                start = waiting.get_nowait()
                results[start] = work(slice(start, min(start + size, count)))
        except Empty:
            pass
        finally:
            stopped = True

    threads = min(numba.config.NUMBA_NUM_THREADS, len(starts))
    others = [_pool().submit(take_parts, unwatched) for _ in range(threads - 1)]
    try:
        take_parts(progress)
    finally:
        for other in others:
            if not other.cancel():
                other.result()
    return [results[start] for start in starts]
