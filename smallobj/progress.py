"""How long work speaks to its caller. The library itself never prints."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


class Progress:
    """Shows nothing. Override `say` and `task` to follow the work."""

    def say(self, message: str) -> None:
        """Hear what is about to happen, or what was chosen."""

    @contextmanager
    def task(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Span a job of `total` steps. The yielded function is called after each."""
        yield lambda: None

    def track[T](self, items: Iterable[T], title: str, total: int) -> Iterator[T]:
        """Yield the items as the steps of one task."""
        with self.task(title, total) as advance:
            for item in items:
                yield item
                advance()

    def drain(self, items: Iterable[object], title: str, total: int) -> None:
        """Run through work that has no results, as the steps of one task."""
        for _ in self.track(items, title, total):
            pass


SILENT = Progress()


def duration(seconds: float) -> str:
    """A rough length of time in words."""
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
