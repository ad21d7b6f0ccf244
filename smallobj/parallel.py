"""Workers: threads for work that releases the interpreter, and processes for work that holds it."""

import gc
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar
from weakref import WeakSet

from smallobj.errors import SmallObjError

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")

_MAPS: ContextVar[WeakSet[Generator[Any]]] = ContextVar("maps")
_MOST_WORKERS = 16
_LONGEST_BATCH = 8
"""In multiples of the least that is worth a process. It bounds the results that wait in memory."""


def _count(workers: int | None) -> int:
    if workers is not None:
        return workers
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` items, and then one of the rest."""
    rest = iter(items)
    return iter(lambda: [*islice(rest, size)], [])


@contextmanager
def ending_workers() -> Iterator[None]:
    """No worker that starts in the block outlives it, even if its results are left unread."""
    token = _MAPS.set(maps := WeakSet[Generator[Any]]())
    try:
        yield
    finally:
        _MAPS.reset(token)
        for own in [*maps]:
            own.close()


def _ended_with_block(mapper: Callable[P, Generator[R]]) -> Callable[P, Iterator[R]]:
    @wraps(mapper)
    def start(*arguments: P.args, **options: P.kwargs) -> Iterator[R]:
        _MAPS.get(WeakSet()).add(results := mapper(*arguments, **options))
        return results

    return start


@_ended_with_block
def ordered_map(
    function: Callable[[T], R], items: Iterable[T], workers: int | None
) -> Generator[R]:
    """Map in threads, a few items ahead of the reader. `None` is one worker per core, up to 16."""
    if (workers := _count(workers)) <= 1:
        yield from map(function, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def can_fork() -> bool:
    """Elsewhere a process would have to import the user's script again."""
    import multiprocessing

    return sys.platform == "linux" and not multiprocessing.current_process().daemon


@contextmanager
def forking() -> Iterator[None]:
    """Stop OpenCV's own threads for the block, since they do not survive a fork."""
    import cv2

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


class _Job(Generic[T, R]):
    """A process with a pipe of its own, so that its death is the end of that pipe."""

    def __init__(self, function: Callable[[T], R], items: Sequence[T]) -> None:
        import multiprocessing
        import traceback

        self._pipe, far_end = multiprocessing.Pipe(duplex=False)

        def work() -> None:
            self._pipe.close()
            with suppress(KeyboardInterrupt, BrokenPipeError):
                try:
                    far_end.send([*map(function, items)])
                except Exception as error:
                    if not isinstance(error, SmallObjError | OSError):
                        error.add_note(traceback.format_exc())
                    far_end.send(error)

        self._process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        with far_end, forking():
            self._process.start()

    def results(self) -> list[R]:
        try:
            answer: list[R] | Exception = self._pipe.recv()
        except (EOFError, OSError):
            raise SmallObjError(
                "A worker was killed, probably for lack of memory. Fewer --workers need less."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


@_ended_with_block
def forked_map(
    function: Callable[[T], R],
    items: Sequence[T],
    workers: int | None,
    least: int,
    threads: bool = False,
) -> Generator[R]:
    """Map in order, in processes that each take at least `least` items.

    The function may write files, but all else that it changes is lost. Its results are copies.
    With few items, or where processes cannot fork, it runs here: in `threads` if asked.
    """
    if (workers := _count(workers)) <= 1 or len(items) < 2 * least or not can_fork():
        yield from ordered_map(function, items, workers if threads else 1)
        return
    turns = -(-len(items) // (workers * least * _LONGEST_BATCH))
    size = max(-(-len(items) // (workers * turns)), least)
    waiting = (_Job(function, items[n : n + size]) for n in range(0, len(items), size))
    running = deque[_Job[T, R]]()
    # A collection would write to every page that the processes share, and so copy it.
    gc.freeze()
    try:
        running.extend(islice(waiting, workers))
        while running:
            results = running[0].results()
            running.popleft().end()
            running.extend(islice(waiting, 1))
            yield from results
    finally:
        for job in running:
            job.end()
        gc.unfreeze()
