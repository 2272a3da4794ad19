"""A training run as the viewer knows it: its curves, and whether a person has paused it."""

import math
import time
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gpuconv.training.history import Epoch
from gpuconv.training.metrics import Metrics, average
from gpuconv.training.stepper import Stepper

RATE_STEP = 2

_MOST_POINTS = 512
_POINT_SECONDS = 0.4


class Curve:
    """A quantity against the step. As it grows, neighbours are averaged, so its cost stays flat."""

    def __init__(self) -> None:
        self.latest: float | None = None
        self._points = np.empty((0, 2))
        self._pending: list[tuple[int, float]] = []
        self._stride = 1

    def add(self, step: int, value: float | None) -> None:
        if value is None or not math.isfinite(value):
            return
        self.latest = value
        self._pending.append((step, value))
        if len(self._pending) == self._stride:
            self._points, self._pending = self._with_pending(), []
        if len(self._points) == _MOST_POINTS:
            self._points, self._stride = self._points.reshape(-1, 2, 2).mean(axis=1), 2 * self._stride

    def points(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        steps, values = np.ascontiguousarray(self._with_pending().T)
        return steps, values

    def _with_pending(self) -> NDArray[np.float64]:
        return np.vstack([self._points, np.mean(self._pending, axis=0)]) if self._pending else self._points


class Progress:
    def __init__(self, trainer: Stepper, metrics: Sequence[str], length: int | None = None) -> None:
        self.trainer = trainer
        self.steps = None if length is None else range(trainer.steps, trainer.steps + length)
        """The steps of this run, if it is known how many there will be."""
        self.first_step = 0 if trainer.history else trainer.steps
        self.loss, self.validation_loss = Curve(), Curve()
        self.metrics = {name: (Curve(), Curve()) for name in metrics}
        """Each one's curves for training and for validation."""
        self.rates, self.speed = Curve(), Curve()
        self.is_paused = self.is_finished = self.wants_step = False
        self._unread: list[Metrics] = []
        self._since: float | None = None
        self._batches = trainer.batches
        for epoch in trainer.history:
            self.loss.add(epoch.step, epoch.loss)
            self._add_metrics(epoch.step, epoch.metrics)
            self.rates.add(epoch.step, epoch.learning_rate)
            self.add_epoch(epoch)

    @property
    def epoch(self) -> int | None:
        return None if self.steps is None else len(self.trainer.history) + (not self.is_finished)

    @property
    def rate(self) -> float:
        return self.trainer.rate(self.trainer.steps)

    @property
    def is_running(self) -> bool:
        return not (self.is_paused or self.is_finished)

    def toggle_pause(self) -> None:
        self.is_paused = not self.is_paused

    def step_once(self) -> None:
        self.wants_step, self.is_paused = self.is_paused, True

    def add_step(self, metrics: Metrics) -> None:
        """Reading the metrics waits for the device, so they are let gather for a while."""
        self._unread.append(metrics)
        if self._since is None or self.is_paused or time.perf_counter() - self._since > _POINT_SECONDS:
            self.catch_up()

    def add_epoch(self, epoch: Epoch) -> None:
        self.validation_loss.add(epoch.step, epoch.validation_loss)
        self._add_metrics(epoch.step, epoch.validation_metrics, is_validation=True)
        self.interrupt()

    def catch_up(self) -> None:
        if not self._unread:
            return
        score, step, now = average(self._unread), self._unread[-1].step + 1, time.perf_counter()
        self.loss.add(step, score.loss)
        self._add_metrics(step, score.metrics)
        self.rates.add(step, self.trainer.rate(step - 1))
        if self._since is not None:
            # A step may be several batches, of which only the last is seen.
            samples = np.mean([it.samples for it in self._unread]) * (self.trainer.batches - self._batches)
            self.speed.add(step, float(samples) / (now - self._since))
        self._unread, self._since, self._batches = [], now, self.trainer.batches

    def _add_metrics(self, step: int, figures: Mapping[str, float], is_validation: bool = False) -> None:
        for name, curves in self.metrics.items():
            curves[is_validation].add(step, figures.get(name))

    def interrupt(self) -> None:
        """Time is passing that is not training, so the steps on either side of it give no speed."""
        self._since = None
