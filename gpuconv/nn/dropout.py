"""Layers that zero a random part of their input in training, and scale the rest up. They keep any shape."""

from typing import ClassVar

from gpuconv.arguments import number
from gpuconv.nn.layer import Layer
from gpuconv.nn.traced import Traced, record
from gpuconv.primitives import elementwise
from gpuconv.primitives.base import SomeAxes


class Dropout(Layer):
    """Drops each element with probability `p`."""

    _shared: ClassVar[SomeAxes] = ()

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = number("p", p, 0, 1)
        self.inplace = bool(inplace)

    def forward(self, x: Traced) -> Traced:
        return record(elementwise.Dropout, x, p=self.p, shared=self._shared)


class Dropout2d(Dropout):
    """Drops each whole channel of each sample with probability `p`."""

    _shared = "spatial"


class DropPath(Layer):
    """Stochastic depth, as in timm: drops whole samples of a branch with probability `drop_prob`."""

    def __init__(self, drop_prob: float = 0.0) -> None:
        self.drop_prob = number("drop_prob", drop_prob, 0, 1)

    def forward(self, x: Traced) -> Traced:
        return record(elementwise.Dropout, x, p=self.drop_prob, shared="1:")
