"""Let a training step end before Ctrl-C or `kill` takes effect, so that its state can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """Yield an event that the first interruption sets. A second one raises at once."""
    asked = threading.Event()

    def handle(_number: int, _frame: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    in_main = threading.current_thread() is threading.main_thread()
    # On Windows, `signal.Signals` also has console events, which `getsignal` refuses.
    valid = signal.valid_signals() if in_main else ()
    numbers = [n for n in valid if signal.getsignal(n) is signal.default_int_handler]
    for number in numbers:
        signal.signal(number, handle)
    try:
        yield asked
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
        if asked.is_set():
            raise KeyboardInterrupt
