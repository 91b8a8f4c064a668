"""Turn Ctrl-C and a job scheduler's SIGTERM into a clean KeyboardInterrupt."""

import multiprocessing
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

RETRY_DELAY_SECONDS = 0.05


@contextmanager
def handle_interrupts() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGINT or SIGTERM, so that cleanup code runs.

    A library that is interrupted during its import may raise another error in its place, or
    discard it. Either case still ends in KeyboardInterrupt.
    """
    is_interrupted = False
    previous_excepthook = sys.excepthook
    previous_unraisablehook = sys.unraisablehook

    def raise_interrupt(*_: Any) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        sys.excepthook = lambda *_: None  # numba's C extensions print tracebacks through it
        warnings.simplefilter("ignore")  # joblib warns about the tasks that it cancels
        raise KeyboardInterrupt

    def handle_unraisable(unraisable: Any) -> None:
        if is_interrupted:  # signal again, after the callback that could not propagate it
            threading.Timer(RETRY_DELAY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
        else:
            previous_unraisablehook(unraisable)

    previous_handlers = {
        number: signal.signal(number, raise_interrupt) for number in (signal.SIGINT, signal.SIGTERM)
    }
    sys.unraisablehook = handle_unraisable
    try:
        yield
    except Exception:
        if is_interrupted:
            raise KeyboardInterrupt from None
        raise
    finally:
        if is_interrupted:
            # Workers block SIGINT, and the exit would wait for those that are still importing.
            for worker in multiprocessing.active_children():
                worker.terminate()
        sys.excepthook = previous_excepthook
        sys.unraisablehook = previous_unraisablehook
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
