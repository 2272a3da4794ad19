"""Holding back Ctrl-C and SIGTERM until a step is complete, so that a checkpoint can be written."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType


class Signals:
    def __init__(self) -> None:
        self.received = False

    @contextmanager
    def held(self) -> Iterator[None]:
        with ExitStack() as restoring:
            # Python delivers signals to the main thread alone.
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    if signal.getsignal(number) not in {signal.SIG_IGN, None}:
                        restoring.callback(signal.signal, number, signal.signal(number, self._receive))
            yield
        # It came after the last step, while the files were being written.
        if self.received:
            raise KeyboardInterrupt

    def _receive(self, number: int, frame: FrameType | None) -> None:
        # A person who presses twice will not wait. Supervisors often send SIGTERM twice in one go.
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = True
