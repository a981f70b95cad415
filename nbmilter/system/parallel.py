"""Spreads a bulk of messages over the cores, keeping their order and a bounded number in memory."""

import os
import pickle
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")

_ALONE = 400  # messages that are done sooner than processes start
_CHUNK_ITEMS = 200
_CHUNK_BYTES = 4 << 20
_PR_SET_PDEATHSIG = 1  # prctl(2)

_work: Callable[[Any], Any]  # set only in the forked processes


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def die_with(parent: int) -> bool:
    """Have this process killed when its parent ends, however that happens. False if it has ended already."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    return os.getppid() == parent


def spread(
    work: Callable[[Item], Done], items: Iterable[Item], size: Callable[[Item], int], processes: int
) -> Iterator[Done]:
    """Yield `work(item)` for each item. It forks, so `work` must not use the database or threads."""
    rest = iter(items)
    yield from map(work, islice(rest, _ALONE if processes > 1 else None))
    chunks = _chunks(rest, size)
    first = next(chunks, None)
    if first is None:
        return

    import multiprocessing
    from concurrent.futures import Future, ProcessPoolExecutor

    with ProcessPoolExecutor(
        processes, multiprocessing.get_context("fork"), _begin, (work, os.getpid())
    ) as pool:
        running: deque[Future[bytes]] = deque()
        for chunk in chain([first], chunks):
            running.append(pool.submit(_run, chunk))
            if len(running) > 3 * processes:
                yield from pickle.loads(running.popleft().result())
        while running:
            yield from pickle.loads(running.popleft().result())


def _chunks(items: Iterator[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    chunk, total = [], 0
    for item in items:
        chunk.append(item)
        total += size(item)
        if len(chunk) == _CHUNK_ITEMS or total > _CHUNK_BYTES:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def _begin(work: Callable[[Any], Any], parent: int) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it, once
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if not die_with(parent):
        os._exit(1)


def _run(chunk: list[Any]) -> bytes:
    # The newest protocol copies arrays once; the pool's own choice takes twice as long over them.
    return pickle.dumps([_work(item) for item in chunk], pickle.HIGHEST_PROTOCOL)
