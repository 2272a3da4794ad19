"""An array of a model, as programs see it."""

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.graph import Array, Shape, State


class Weights(State):
    """Its `shape` is PyTorch's. It is stored with its axes in `order`, as its kernels want them."""

    def __init__(self, value: ArrayLike, order: tuple[int, ...] = ()) -> None:
        self.shape: Shape = np.shape(value)
        self.order = order or tuple(range(len(self.shape)))
        super().__init__(self.in_stored_layout(value))
        self.trainable = True
        self.frozen = False
        """Unlike `trainable`, this also holds running statistics still."""

    def in_public_layout(self, stored: Array) -> Array:
        """A copy of an array that is laid out like these weights, such as their gradient."""
        return (
            stored.reshape([self.shape[axis] for axis in self.order]).transpose(np.argsort(self.order)).copy()
        )

    def in_stored_layout(self, value: ArrayLike) -> Array:
        return np.atleast_1d(np.asarray(value, np.float32).transpose(self.order))
