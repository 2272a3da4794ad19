"""Ops on single elements, with broadcasting, which can join the kernel before them as its epilogue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeVar

import numpy as np

from gpuconv.gpu import Target
from gpuconv.graph import Graph, Kernel, Node, Op, Shape, Tensor
from gpuconv.ops.elements import filling

Operand = TypeVar("Operand")


@dataclass(frozen=True)
class Pointwise(Op):
    """Calls a function of wgsl/lib/pointwise/ with the inputs, then the `constants`."""

    function: str
    constants: tuple[float, ...] = ()
    positional: bool = False
    """Whether the function also takes the element's Position."""
    shape: Shape = (1,)
    """The output is broadcast to at least this."""
    family: str = "batch"
    """The file that defines the function."""

    takes_epilogue: ClassVar[bool] = True
    is_pointwise: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [np.broadcast_shapes(self.shape, *(x.shape for x in inputs))]

    def operands(self, inputs: Sequence[Operand]) -> Sequence[Operand | float]:
        """The function's vector arguments, in which a number stands for four of itself."""
        return inputs

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        yield replace(filling(node.output, "pointwise.wgsl", target, {}, {}), epilogue=(node,))

    @property
    def name(self) -> str:
        return self.function


class Scaling(Pointwise):
    """Multiplies each element by a factor that does not depend on it, so it is its own gradient."""

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [graph.apply(self, upstream)]


class _Mask(Pointwise):
    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [graph.apply(real_or(0.0), upstream)]


SHARE_OF_BATCH = Scaling("share_of_batch", positional=True)
"""Divides by the number of real samples, and zeroes the others."""


def real_or(filler: float) -> Op:
    """Puts `filler` in place of the samples that only pad a short batch."""
    return _Mask("real_or", (filler,), positional=True)


def dropout(probability: float, stream: int) -> Op:
    """Each `stream` draws its own mask. The backward pass draws it again, so it is never stored."""
    boost = 1 / (1 - probability) if probability < 1 else 0.0
    return Scaling("dropout", (float(probability), boost, stream), positional=True, family="dropout")
