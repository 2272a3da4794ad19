"""Chains the ops' pullbacks, so that a network's reference needs no backward pass of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from . import activations, axes, pointwise, products
from .arrays import Array, Op, Pullback
from .rounding import rounded


@dataclass(eq=False)
class Tensor:
    """A value and how it was made."""

    value: Array
    sources: Sequence[Tensor] = ()
    pullback: Pullback = lambda _: ()

    def __add__(self, other: Tensor | float) -> Tensor:
        return apply(pointwise.add, self, other)

    def __mul__(self, other: Tensor | float) -> Tensor:
        return apply(pointwise.multiply, self, other)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return self + other * -1.0

    def __rsub__(self, other: float) -> Tensor:
        return self * -1.0 + other

    def __truediv__(self, other: Tensor | float) -> Tensor:
        return apply(activations.divide, self, other)

    def __pow__(self, other: Tensor | float) -> Tensor:
        return apply(activations.power, self, other)

    def __matmul__(self, other: Tensor) -> Tensor:
        return apply(products.matmul, self, other)

    def __gt__(self, other: float) -> Tensor:
        return Tensor((self.value > other).astype(np.float64))

    __radd__ = __add__
    __rmul__ = __mul__

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name not in _METHODS:
            raise AttributeError(name)
        return lambda *args, **options: apply(lambda x: _METHODS[name](x, *args, **options), self)

    def __getitem__(self, index: Any) -> Tensor:
        return apply(partial(axes.moved, move=lambda x: x[index]), self)

    def gather(self, dim: int, index: Tensor) -> Tensor:
        places = index.value.astype(int)
        return apply(partial(axes.moved, move=lambda x: np.take_along_axis(x, places, dim)), self)


_METHODS: dict[str, Op] = {
    **activations.FUNCTIONS,
    **{name: partial(axes.reduce, name) for name in ("sum", "mean", "amax")},
    "clamp": activations.hardtanh,
    "softmax": activations.softmax,
    "permute": lambda x, *order: axes.moved(x, lambda places: places.transpose(order)),
    "reshape": lambda x, *shape: axes.moved(x, lambda places: places.reshape(shape)),
}


def apply(op: Op, *operands: Tensor | float) -> Tensor:
    sources = [x if isinstance(x, Tensor) else Tensor(np.asarray(x, np.float64)) for x in operands]
    value, pullback = op(*(source.value for source in sources))
    return Tensor(rounded(value), sources, pullback)


def backward(output: Tensor, upstream: Array) -> dict[Tensor, Array]:
    """The gradient of sum(output * upstream) for every tensor that `output` depends on."""
    graph: dict[Tensor, Sequence[Tensor]] = {}
    pending = [output]
    while pending:
        tensor = pending.pop()
        if tensor not in graph:
            graph[tensor] = tensor.sources
            pending.extend(tensor.sources)

    gradients = {output: upstream}
    for tensor in reversed(list(TopologicalSorter(graph).static_order())):
        for source, share in zip(tensor.sources, tensor.pullback(gradients[tensor]), strict=True):
            gradients[source] = gradients.get(source, 0.0) + rounded(share)
    return gradients
