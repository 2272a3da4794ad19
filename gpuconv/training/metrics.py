"""Each step's loss and metrics, which stay on the device until somebody asks."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.errors import DivergedError, Error
from gpuconv.gpu import Device
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.graph import State
from gpuconv.text import listing
from gpuconv.training.divergence import Attempt, explain
from gpuconv.training.state import MOST_METRICS
from gpuconv.training.vitals import Vitals

_SLOTS = 1024
_OPEN, _SHUT = (1, 0, 0, 0), (-1, 0, 0, 0)


@dataclass(frozen=True)
class Score:
    """The mean loss, and the mean of each metric by its name. It unpacks as (loss, accuracy)."""

    loss: float
    metrics: dict[str, float] = field(hash=False)

    @property
    def accuracy(self) -> float | None:
        """None if there is no such metric, as for a loss that has no classes."""
        return self.metrics.get("accuracy")

    def __getitem__(self, key: str | int) -> Any:
        return self.metrics[key] if isinstance(key, str) else (self.loss, self.accuracy)[key]


@dataclass(eq=False)
class _Row:
    attempt: Attempt
    names: tuple[str, ...]
    values: Sequence[float] = ()
    fault: str | None = None


class Log:
    """A ring of rows on the device. It is read when a value is wanted, or before it would wrap."""

    def __init__(self, device: Device, rewind: Callable[[int], None] | None = None) -> None:
        """The method `rewind` is told how many updates took effect before a divergence."""
        self.state = State(np.zeros((_SLOTS, 4 + MOST_METRICS)))
        self.gate = State(_OPEN)
        """A batch that fails shuts it, and no weight is updated until that has been reported."""
        self.vitals = Vitals()
        self._lock = device.lock
        self._rewind = rewind and weakref.WeakMethod(rewind)
        self._unread: list[_Row] = []

    def make_room(self, batch: int) -> None:
        """Call it before queueing a batch, whose row must not be one that is still unread."""
        if self._unread and not 0 < batch - self._unread[0].attempt.step.number < _SLOTS:
            self.flush()

    def expect(self, attempt: Attempt, names: tuple[str, ...]) -> "Metrics":
        """The metrics of a run that has just been queued."""
        self._unread.append(row := _Row(attempt, names))
        return Metrics(self, row, attempt.step.updates, attempt.step.samples)

    def allow_updates(self, allowed: bool) -> None:
        self.gate.write(_OPEN if allowed else _SHUT)

    @uninterrupted()
    def flush(self) -> None:
        """Wait for all queued batches, and raise if one of them was not finite."""
        if not self._unread:
            return
        with self._lock:
            table, failed = self.state.read(), list[_Row]()
            for row in self._unread:
                loss, first, has_failed, is_flat, *others = table[row.attempt.step.number % _SLOTS].tolist()
                row.values = [loss, first, *others][: 1 + len(row.names)]
                if has_failed:
                    failed.append(row)
                    row.fault = "training has diverged"
                else:
                    self.vitals.note(row.values[0], bool(is_flat), row.attempt.step.samples)
            self._unread = []
            if not failed:
                return
            self.allow_updates(True)
            if self._rewind and (rewind := self._rewind()):
                rewind(failed[0].attempt.step.updates)
            fault = explain(failed[0].attempt, failed[0].values[0])
            for row in failed:
                row.fault = fault
        raise DivergedError(fault)


@dataclass(eq=False, repr=False)
class Metrics:
    """What a step returns at once. `float(metrics.loss)` waits for the step."""

    _log: Log
    _row: _Row
    step: int
    samples: int

    @property
    def loss(self) -> "Pending":
        return Pending(self, 0)

    @property
    def accuracy(self) -> "Pending | None":
        return self["accuracy"] if "accuracy" in self.names else None

    @property
    def names(self) -> tuple[str, ...]:
        return self._row.names

    def __getitem__(self, name: str) -> "Pending":
        """A metric."""
        if name not in self.names:
            raise Error(f"there is no metric {name!r}. The trainer has {listing(self.names) or 'none'}.")
        return Pending(self, 1 + self.names.index(name))

    def wait(self) -> Sequence[float]:
        """The loss, and then the metrics."""
        if not self._row.values:
            self._log.flush()
        if self._row.fault is not None:
            raise DivergedError(self._row.fault)
        return self._row.values

    def pool(self, rows: NDArray[np.float64]) -> None:
        """Stand for all ranks, given each one's number of samples and then its figures."""
        self.samples = int(rows[:, 0].sum())
        self._row.values = np.average(rows[:, 1:], axis=0, weights=rows[:, 0]).tolist()

    def __reduce__(self) -> tuple[object, ...]:
        """A copy has the numbers, and no tie to the device."""
        return Score, astuple(average([self]))

    def __repr__(self) -> str:
        return f"Metrics(loss={self.loss!r}{''.join(f', {name}={self[name]!r}' for name in self.names)})"


@dataclass(frozen=True, repr=False)
class Pending:
    """A number on its way from the device. It waits when it is converted or printed."""

    metrics: Metrics
    column: int

    def __float__(self) -> float:
        return self.metrics.wait()[self.column]

    def __reduce__(self) -> tuple[object, ...]:
        return float, (float(self),)

    def __format__(self, specification: str) -> str:
        return format(float(self), specification)

    def __repr__(self) -> str:
        return repr(float(self))


def average(steps: Sequence[Metrics]) -> Score:
    """Each sample counts once, whatever the size of its batch."""
    loss, *means = np.average(
        [step.wait() for step in steps], axis=0, weights=[step.samples for step in steps]
    ).tolist()
    return Score(loss, dict(zip(steps[0].names, means, strict=True)))
