"""All that a training step depends on, and all that it changes."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpuconv.arguments import number
from gpuconv.augment import Augmentation
from gpuconv.compiler.algorithms import Algorithm
from gpuconv.errors import Error
from gpuconv.gpu import Device, DeviceChoice
from gpuconv.graph import State
from gpuconv.nn import Module, Parameter, Traced
from gpuconv.optim import Optimizer
from gpuconv.seeding import generator
from gpuconv.text import warn
from gpuconv.training import ranks
from gpuconv.training.batches import Part
from gpuconv.training.history import COLUMNS, Epoch
from gpuconv.training.scaling import LossScale

Measure = Callable[[Any, Any], Traced]
"""A loss or a metric: from the model's output and the target, either of which may be a tuple."""

MOST_METRICS = 16


class TrainingState:
    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        loss: Measure,
        device: DeviceChoice,
        metrics: Mapping[str, Measure],
        augment: Sequence[Augmentation],
        clip_norm: float | None,
        accumulate: int,
        mixed_precision: bool,
    ) -> None:
        if not isinstance(model, Module) or not isinstance(optimizer, Optimizer) or not callable(loss):
            raise Error(
                "Trainer takes a model, an optimiser and a loss, as in Trainer(model, optim.SGD(lr=0.1))"
            )
        if not isinstance(augment, Sequence) or not all(isinstance(step, Augmentation) for step in augment):
            raise Error("augment must list augmentations, as in [augment.Crop(padding=4), augment.Flip()]")
        self.model, self.optimizer, self.loss = model, optimizer, loss
        self.metrics = checked_metrics(metrics)
        self.augment = tuple(augment)
        self.clip_norm, self.accumulate = clip_norm, accumulate
        self.loss_scale = LossScale() if mixed_precision else None
        self.algorithms: dict[str, Algorithm] = {}
        """How each convolution has been computed, which decides its rounding."""
        self.moments: dict[tuple[Parameter, str], State] = {}
        """The optimiser's arrays."""
        self.first_steps: dict[tuple[Parameter, str], int] = {}
        """The step at which each moment began."""
        self.mean_gradients: dict[Parameter, State] = {}
        """Of the batches that await an update."""
        self.pending: list[int] = []
        """The size of each of those batches."""
        self.device: Device = ranks.own_device(device, mixed_precision)
        self.part = Part(ranks.rank(), ranks.count())
        self.seed = int(generator().integers(1 << 32))
        """Decides the order of the samples, the augmentations and the dropout masks."""
        self.steps = 0
        """Counts updates of the weights."""
        self.batches = 0
        self.history: list[Epoch] = []
        self.rate_changes: list[tuple[int, float]] = []
        """Each step at which `scale_rate` was called, and the factor in force from there on."""

    def moment(self, parameter: Parameter, kind: str) -> State:
        return self.moments.setdefault((parameter, kind), State.of_zeros(parameter.stored_shape))

    def rate(self, step: int) -> float:
        """The learning rate of a step, past or future: the optimiser's, with any change made by hand."""
        factor = next((factor for since, factor in reversed(self.rate_changes) if since <= step), 1.0)
        return factor * self.optimizer.rate(step)

    def scale_rate(self, factor: float) -> None:
        """Multiply the learning rate from the next step on. A schedule keeps its shape."""
        before, factor = self.rate(self.steps), number("factor", factor, least=0)
        number("the new learning rate", before * factor)
        self.rate_changes.append(
            (self.steps, (self.rate_changes[-1][1] if self.rate_changes else 1.0) * factor)
        )
        warn(
            f"learning rate changed from {before:.4g} to {self.rate(self.steps):.4g} after step {self.steps}"
        )


def checked_metrics(metrics: Mapping[str, Measure]) -> dict[str, Measure]:
    if (
        not isinstance(metrics, Mapping)
        or len(metrics) > MOST_METRICS
        or not all(map(callable, metrics.values()))
    ):
        raise Error(f"metrics must map up to {MOST_METRICS} names to functions of the output and the target")
    for name in metrics:
        # A spreadsheet would take a column that starts with a sign for a formula.
        is_plain = isinstance(name, str) and name.isprintable() and re.match(r"\w", name)
        if not is_plain or name.startswith("validation_") or name in set(COLUMNS) - {"accuracy"}:
            raise Error(
                f"a metric's name must start with a letter or a digit, and not be taken, as {name!r} is not"
            )
    return dict(metrics)
