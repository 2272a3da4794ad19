"""A run's figures, epoch by epoch, and which epoch was best."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuconv.errors import Error
from gpuconv.text import listing


@dataclass(frozen=True)
class Epoch:
    """One row of the history. The training figures are means over the epoch's batches, as they were met."""

    epoch: int
    step: int
    learning_rate: float
    loss: float
    metrics: dict[str, float]
    validation_loss: float | None
    validation_metrics: dict[str, float]
    images_per_second: float
    seconds: float

    @property
    def accuracy(self) -> float | None:
        return self.metrics.get("accuracy")

    @property
    def validation_accuracy(self) -> float | None:
        return self.validation_metrics.get("accuracy")

    def row(self) -> dict[str, float | None]:
        """As in metrics.csv."""
        own = {column: getattr(self, column) for column in COLUMNS}
        for name, value in self.metrics.items():
            own |= {name: value, f"validation_{name}": self.validation_metrics.get(name)}
        return own


COLUMNS = (
    *("epoch", "step", "learning_rate", "loss", "accuracy"),
    *("validation_loss", "validation_accuracy", "images_per_second", "seconds"),
)


@dataclass(frozen=True)
class Criterion:
    """What makes an epoch better: a validation metric, and among equals a lower validation loss."""

    metric: str = "accuracy"
    sign: int = 1

    @classmethod
    def of(cls, keep_best: bool | str, metrics: Sequence[str]) -> "Criterion":
        if not isinstance(keep_best, str):
            return cls()
        direction, _, name = keep_best.partition(":")
        if direction not in {"min", "max"} or name not in {"loss", *metrics}:
            raise Error(
                f"keep_best takes True, or a direction and a name as in 'min:loss' or 'max:accuracy', not "
                f"{keep_best!r}. The names are {listing(['loss', *metrics])}."
            )
        return cls(name, 1 if direction == "max" else -1)

    def best_of(self, epochs: Sequence[Epoch]) -> Epoch:
        """The first of equals."""
        return min(epochs, key=self._rank)

    def epochs_since_best(self, epochs: Sequence[Epoch]) -> int:
        return epochs[-1].epoch - self.best_of(epochs).epoch if epochs else 0

    def _rank(self, epoch: Epoch) -> tuple[bool, float, float]:
        figures: Mapping[str, float] = {"loss": epoch.validation_loss or 0, **epoch.validation_metrics}
        figure = figures.get(self.metric, 0)
        return math.isnan(figure), -self.sign * figure, figures["loss"]
