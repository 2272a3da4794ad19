"""A few steps of training, for the kernels that change state. Its twin for single passes is `cases`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Array, Shape
from .case import Builder, normal, ties
from .cases import average, chain, conv, dense, max_pool, norm, relu


@dataclass(frozen=True)
class Training:
    """Every one minimises the squared error."""

    name: str
    optimizer: str
    settings: Mapping[str, Any]
    build: Builder = field(default=dense(7, 5))
    shape: Shape = (6, 7)
    steps: int = 3
    draw: Callable[[np.random.Generator, Shape], Array] = normal
    """Draws the parameters, the inputs and the targets."""
    accumulate: int = 1
    """Each step's batch reaches the engine in so many parts."""
    max_norm: float | None = None
    mixed_precision: bool = False


_DECAYED = {"lr": 0.01, "weight_decay": 0.1}

TRAININGS = (
    Training("sgd", "SGD", {**_DECAYED, "momentum": 0.9, "nesterov": True}),
    Training("adamw", "AdamW", _DECAYED),
    Training("rmsprop", "RMSprop", {**_DECAYED, "momentum": 0.5, "centered": True}),
    Training("accumulation-max-norm", "SGD", {"lr": 0.1}, accumulate=2, max_norm=2.0),
    Training("running-statistics", "SGD", {"lr": 0.1}, chain(norm(6), average), (2, 9, 7, 6)),
)
HALF_TRAININGS = (
    # Small whole numbers and 1,024 outputs keep each map and gradient exact in 16 bits for one step.
    Training(
        "mixed-precision",
        "SGD",
        {"lr": 0.1},
        chain(conv(3, 8, 1), relu, max_pool(2), conv(8, 4, 1)),
        (4, 16, 16, 3),
        steps=1,
        draw=ties,
        mixed_precision=True,
    ),
)
