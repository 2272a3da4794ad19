"""Signs, in figures that each batch gives anyway, of a network that has failed while staying finite."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, SupportsFloat

import numpy as np

from gpuconv.nn.samples import Samples

_LEAP = 1e6
_LEAPT_BATCHES = 8
# Momentum can carry a network through a few dozen steps without a gradient.
_FLAT_BATCHES = 50
_FLAT_SAMPLES = 8

_WINDOW_BATCHES, _WINDOW_SAMPLES = 16, 256
# Over the root of the samples, three standard deviations: what the luckiest accuracy may be too high by.
_LUCK = 1.5
_LEAST_LEAD = 0.2
_SHARE_LEFT = 0.2
# Luck gives such a fall less than once in e ** 25 times.
_EVIDENCE = 25


@dataclass
class Vitals:
    """Runs of batches with a huge loss, or with no gradient. They are grounds for a look, and no more."""

    first_loss: float | None = None
    loss: float = 0.0
    leapt_batches: int = 0
    flat_batches: int = 0
    flat_samples: int = 0
    patience: int = 1
    """It doubles after each look that finds nothing, so that an odd but healthy run pays for few."""

    def note(self, loss: float, is_flat: bool, samples: int) -> None:
        self.loss = loss
        self.first_loss = loss if self.first_loss is None else self.first_loss
        self.leapt_batches = self.leapt_batches + 1 if loss > _LEAP * max(1, abs(self.first_loss)) else 0
        # A perfect fit has no gradient either.
        is_flat = is_flat and loss != 0
        self.flat_batches = self.flat_batches + 1 if is_flat else 0
        self.flat_samples = self.flat_samples + samples if is_flat else 0

    def has_leapt(self, at_once: bool) -> bool:
        return self.leapt_batches >= (1 if at_once else _LEAPT_BATCHES * self.patience)

    def is_flat(self, at_once: bool) -> bool:
        return self.flat_samples >= _FLAT_SAMPLES and (
            at_once or self.flat_batches >= _FLAT_BATCHES * self.patience
        )

    def forget(self) -> None:
        self.leapt_batches = self.flat_batches = self.flat_samples = 0


class Fall(NamedTuple):
    reached: float
    accuracy: float


class Accuracies:
    """Notices a classifier that had learned, and is back at chance."""

    def __init__(self, is_watched: bool = True) -> None:
        self._is_watched = is_watched
        self.reached = 0.0
        """An accuracy on the training data that the network is known to have had."""
        self._window: deque[tuple[float, Counter[int]]] = deque()
        self._labels: Counter[int] = Counter()

    def reach(self, accuracy: float | None, samples: int) -> None:
        """With a mean over samples that stand for all the data."""
        self.reached = max(self.reached, (accuracy or 0.0) - _LUCK / math.sqrt(samples))

    def note(
        self, figure: SupportsFloat | None, targets: Sequence[Samples], is_shuffled: bool
    ) -> Fall | None:
        """Only if the batches are shuffled can a few of them stand for all the data."""
        if figure is None or (labels := self._class_numbers(targets)) is None:
            return None
        accuracy = float(figure)
        counts = _counts(labels)
        self._window.append((accuracy * len(labels), counts))
        self._labels += counts
        while (
            len(self._window) > _WINDOW_BATCHES
            and self._labels.total() - self._window[0][1].total() >= _WINDOW_SAMPLES
        ):
            self._labels -= self._window.popleft()[1]
        if len(self._window) < _WINDOW_BATCHES or self._labels.total() < _WINDOW_SAMPLES:
            return None
        mean = sum(hits for hits, _ in self._window) / self._labels.total()
        if is_shuffled:
            self.reach(mean, self._labels.total())
        return self._fall(mean, self._labels)

    def judge(self, figure: SupportsFloat | None, targets: Sequence[Samples]) -> Fall | None:
        """One batch by itself, which must be large to prove anything."""
        labels = self._class_numbers(targets)
        return None if figure is None or labels is None else self._fall(float(figure), _counts(labels))

    def _class_numbers(self, targets: Sequence[Samples]) -> Samples | None:
        """Chance is known only where each sample has one label."""
        return (
            targets[0]
            if self._is_watched and len(targets) == 1 and targets[0].size == len(targets[0])
            else None
        )

    def _fall(self, accuracy: float, labels: Counter[int]) -> Fall | None:
        samples, reached = labels.total(), self.reached
        # The best that one answer for all could do.
        chance = max(labels.values()) / samples
        if reached - chance < _LEAST_LEAD or accuracy - chance > _SHARE_LEFT * (reached - chance):
            return None
        # Chernoff's bound on a binomial's tail.
        shares = (accuracy, reached), (1 - accuracy, 1 - reached)
        divergence = sum(seen * math.log(seen / expected) for seen, expected in shares if seen > 0)
        return Fall(reached, accuracy) if samples * divergence > _EVIDENCE else None


def _counts(labels: Samples) -> Counter[int]:
    return Counter(np.ravel(labels).astype(int).tolist())
