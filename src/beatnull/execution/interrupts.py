"""Make Ctrl-C reliable.

Python discards a `KeyboardInterrupt` that is raised inside a finalizer, a weak reference's
callback or a ctypes callback, which importlib, threadpoolctl and numba all run.
"""

import signal
import threading
from contextlib import AbstractContextManager
from typing import Any


class InterruptGuard(AbstractContextManager[None]):
    """A SIGINT handler that records the signal, so that `raise_if_interrupted` can repeat it.

    An ignored SIGINT, as in a shell's background job, stays ignored.
    """

    is_interrupted = False

    def __enter__(self) -> None:
        self._previous: Any = signal.getsignal(signal.SIGINT)
        if callable(self._previous) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self)

    def __call__(self, *arguments: object) -> None:
        """Call the previous handler, and record whether it raised."""
        was_interrupted, self.is_interrupted = self.is_interrupted, True
        self._previous(*arguments)
        self.is_interrupted = was_interrupted

    def __exit__(self, error_type: object, *details: object) -> None:
        handler: object = signal.getsignal(signal.SIGINT)
        if handler is self:
            signal.signal(signal.SIGINT, self._previous)
        if self.is_interrupted and error_type is not KeyboardInterrupt:
            raise KeyboardInterrupt


def raise_if_interrupted() -> None:
    """Raise `KeyboardInterrupt` if the innermost `InterruptGuard` has received SIGINT."""
    if getattr(signal.getsignal(signal.SIGINT), "is_interrupted", False):
        raise KeyboardInterrupt
