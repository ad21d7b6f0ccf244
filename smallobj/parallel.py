"""Workers: threads for work that releases the interpreter, and processes for work that holds it."""

import gc
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from itertools import chain, islice
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from smallobj.errors import SmallObjError

if TYPE_CHECKING:
    from concurrent.futures import Future


_MAPS: ContextVar[WeakSet[Generator[Any]]] = ContextVar("maps")
_MOST_WORKERS = 16
_LONGEST_BATCH = 8
"""In multiples of the least that is worth a process, so that few results wait in memory."""
_MOST_TURNS = 16
"""Past this, batches grow instead. A fork takes longer the more labels there are."""
_REPORT_SECONDS = 0.5
"""A process hands over what it has so often, so that slow work shows its progress."""
KILLED = "A worker was killed, probably for lack of memory. Fewer --workers need less."


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _count(workers: int | None) -> int:
    return min(cores(), _MOST_WORKERS) if workers is None else workers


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


def _ended_with_block[**P, R](mapper: Callable[P, Generator[R]]) -> Callable[P, Iterator[R]]:
    @wraps(mapper)
    def start(*arguments: P.args, **options: P.kwargs) -> Iterator[R]:
        _MAPS.get(WeakSet()).add(results := mapper(*arguments, **options))
        return results

    return start


@_ended_with_block
def ordered_map[T, R](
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


def open_own_stderr() -> None:
    """For a forked process. A progress bar's thread may have held the lock of its parent's."""
    with suppress(OSError):
        sys.stderr = open(2, "w", 1, "utf-8", "replace", closefd=False)  # noqa: SIM115


def _answers[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[list[R] | Exception]:
    done, due = list[R](), time.monotonic() + _REPORT_SECONDS
    try:
        for item in items:
            if time.monotonic() > due:
                yield done
                done, due = [], time.monotonic() + _REPORT_SECONDS
            done.append(function(item))
        yield done
    except (SmallObjError, OSError, MemoryError) as error:
        yield error
    except Exception:
        import traceback

        yield RuntimeError(traceback.format_exc())


class _Job[T, R]:
    """A process with a pipe of its own, so that its death is the end of that pipe."""

    def __init__(self, function: Callable[[T], R], items: Sequence[T]) -> None:
        import multiprocessing

        self.pipe, far_end = multiprocessing.Pipe(duplex=False)
        self.left = len(items)
        self.answers: deque[list[R] | Exception] = deque()

        def work() -> None:
            self.pipe.close()
            open_own_stderr()
            with suppress(KeyboardInterrupt, BrokenPipeError):
                for answer in _answers(function, items):
                    far_end.send(answer)

        self._process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        # A collection would write to every page that the processes share, and so copy it.
        gc.freeze()
        with far_end, forking():
            self._process.start()

    def receive(self) -> None:
        try:
            self.answers.append(answer := self.pipe.recv())
        except (EOFError, OSError):
            raise SmallObjError(KILLED) from None
        self.left = 0 if isinstance(answer, Exception) else self.left - len(answer)

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _next_results[T, R](jobs: Sequence[_Job[T, R]]) -> list[R]:
    """Of the first job. The others are heard meanwhile, so that a full pipe stops none of them."""
    from multiprocessing.connection import wait

    while not jobs[0].answers:
        ready = wait([job.pipe for job in jobs if job.left])
        for job in jobs:
            if job.pipe in ready:
                job.receive()
    if isinstance(answer := jobs[0].answers.popleft(), Exception):
        raise answer
    return answer


@_ended_with_block
def _in_processes[T, R](
    function: Callable[[T], R], items: Sequence[T], workers: int, size: int
) -> Generator[list[R]]:
    """The results in parts. The first is empty, and comes as soon as the processes run."""
    waiting = (_Job(function, items[n : n + size]) for n in range(0, len(items), size))
    running = deque[_Job[T, R]]()
    try:
        running.extend(islice(waiting, workers))
        yield []
        while running:
            results = _next_results(running)
            if not (running[0].left or running[0].answers):
                running.popleft().end()
                running.extend(islice(waiting, 1))
            yield results
    finally:
        for job in running:
            job.end()
        gc.unfreeze()


def forked_map[T, R](
    function: Callable[[T], R],
    items: Sequence[T],
    workers: int | None,
    least: int,
    threads: bool = False,
    most_turns: int = _MOST_TURNS,
) -> Iterator[R]:
    """Map in order, in processes that start at once and each take at least `least` items.

    The function may write files, but all else that it changes is lost. Its results are copies.
    With few items, or where processes cannot fork, it runs here as the results are read: in
    `threads` if asked. Each worker is forked up to `most_turns` times, so a caller that already
    divides its work into rounds gives 1.
    """
    workers = _count(workers)
    if workers <= 1 or len(items) < least * (workers if threads else 2) or not can_fork():
        return ordered_map(function, items, workers if threads else 1)
    turns = min(-(-len(items) // (workers * least * _LONGEST_BATCH)), most_turns)
    parts = _in_processes(function, items, workers, max(-(-len(items) // (workers * turns)), least))
    return chain(next(parts), chain.from_iterable(parts))
