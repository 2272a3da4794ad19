"""A model's weights."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.errors import Error
from gpuconv.graph import Array, Shape
from gpuconv.nn.samples import real_array
from gpuconv.nn.tape import Tape
from gpuconv.nn.traced import Expression
from gpuconv.primitives.weights import Weights
from gpuconv.seeding import generator

MOST_VALUES = 1 << 30

Fill = Callable[[Shape], ArrayLike]

_unfilled = ContextVar("unfilled", default=False)


class Parameter(Weights, Expression):
    """An array that training changes. Keep it in an attribute of a module, and use it there like a tensor.

    `numpy` and `assign` use PyTorch's layout, whatever the stored one is.
    """

    def __init__(self, data: ArrayLike, requires_grad: bool = True, *, order: tuple[int, ...] = ()) -> None:
        array = real_array("a parameter", data)
        _check_size(array.shape)
        super().__init__(array if _unfilled.get() else array.astype(np.float32), order)
        self.trainable = self.is_learned = bool(requires_grad)
        """`is_learned` is False for running statistics and the like, which never become trainable."""
        self.rate_scale = 1.0
        """Multiplies the optimiser's learning rate."""
        self.decay_scale = 1.0
        """Multiplies the optimiser's weight decay."""
        self.max_norm: float | None = None
        """After each step, caps the L2 norm of each filter: each slice along PyTorch's first axis."""

    @classmethod
    def filled(
        cls, shape: Shape, fill: Fill, order: tuple[int, ...] = (), trainable: bool = True
    ) -> "Parameter":
        _check_size(shape)
        return cls(
            np.broadcast_to(np.float32(0), shape) if _unfilled.get() else fill(shape), trainable, order=order
        )

    @property
    def requires_grad(self) -> bool:
        """PyTorch's name for `trainable`."""
        return self.trainable

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.trainable = bool(value)

    @property
    def filter_axis(self) -> int:
        """Where PyTorch's first axis is stored."""
        return self.order.index(0) if self.order else 0

    def __setattr__(self, name: str, value: Any) -> None:
        is_made = "max_norm" in vars(self)
        if is_made and (
            not hasattr(self, name) or callable(getattr(self, name)) or name in {"shape", "order"}
        ):
            raise Error(
                f"setting {name!r} on a parameter has no effect. Set trainable, rate_scale, decay_scale "
                "or max_norm, or give it new values with assign(array)."
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Parameter(shape={self.shape}{'' if self.trainable else ', trainable=False'})"

    def number_on(self, tape: Tape) -> int:
        return tape.parameter(self)

    def set_frozen(self, frozen: bool) -> None:
        self.frozen, self.trainable = frozen, self.is_learned and not frozen

    def numpy(self) -> Array:
        return self.in_public_layout(self.read())

    def assign(self, value: ArrayLike) -> None:
        if np.shape(value) != self.shape:
            raise Error(f"the parameter has shape {self.shape}, but the new value has {np.shape(value)}")
        self.write(self.in_stored_layout(value))


def _check_size(shape: Shape) -> None:
    if not 0 < math.prod(shape) <= MOST_VALUES:
        raise Error(f"weights of shape {shape} are empty, or above the limit of {MOST_VALUES:,} values")


def uniform(fan_in: int) -> Fill:
    """PyTorch's default for weights and biases."""
    bound = 1 / math.sqrt(fan_in)
    return lambda shape: (2 * generator().random(shape, np.float32) - 1) * np.float32(bound)


@contextmanager
def unfilled() -> Iterator[None]:
    """Parameters made inside take no memory, so that a file's sizes are checked before any is spent."""
    token = _unfilled.set(True)
    try:
        yield
    finally:
        _unfilled.reset(token)
