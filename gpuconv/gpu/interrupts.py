"""Putting Ctrl-C off until it is safe.

Python raises KeyboardInterrupt between any two bytecodes. In one of wgpu's finalisers or callbacks it is
swallowed, and between two calls to the driver it leaves a buffer mapped or a lock held.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

# Long enough that a double tap is not taken for it.
_PATIENCE_SECONDS = 2.0


class _Deferral:
    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler
        self._presses: list[float] = []

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._presses.append(time.monotonic())
        # The way out of what never ends, such as a loop in a user's forward or a wait for a stuck rank.
        if self._presses[-1] - self._presses[0] > _PATIENCE_SECONDS:
            self.deliver()

    def deliver(self) -> None:
        presses, self._presses = self._presses, []
        for _ in presses:
            self.handler(signal.SIGINT, None)


class _Current(threading.local):
    deferral: _Deferral | None = None


_current = _Current()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect afterwards, or at `heed_interrupt`.

    Prefer it as a decorator, which also covers the finalisers of the function's locals.
    """
    # Python delivers signals to the main thread alone.
    is_outermost = _current.deferral is None and threading.current_thread() is threading.main_thread()
    if not is_outermost or not callable(handler := signal.getsignal(signal.SIGINT)):
        yield
        return
    signal.signal(signal.SIGINT, deferral := _Deferral(handler))
    _current.deferral = deferral
    try:
        yield
    finally:
        _current.deferral = None
        signal.signal(signal.SIGINT, handler)
        deferral.deliver()


def heed_interrupt() -> None:
    """A place in long work at which it may safely be abandoned."""
    if _current.deferral is not None:
        _current.deferral.deliver()
