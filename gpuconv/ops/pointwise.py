"""Functions of single elements, with broadcasting. Their WGSL is in wgsl/lib/pointwise.wgsl."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from gpuconv.errors import Error
from gpuconv.gpu import Target
from gpuconv.graph import Graph, Kernel, Node, Op, Shape, Tensor
from gpuconv.ops.elements import filling
from gpuconv.ops.reduce import sum_to


@dataclass(frozen=True)
class Pointwise(Op):
    """Calls the WGSL `function` with the inputs, then the `constants`."""

    function: str
    constants: tuple[float, ...] = ()
    positional: bool = False
    """Whether the function also takes the element's Position."""
    shape: Shape = (1,)
    """The output is broadcast to at least this."""
    family: str = ""
    """The file in wgsl/lib/pointwise/ that defines the function, unless it is one of the core's."""

    takes_epilogue: ClassVar[bool] = True
    is_pointwise: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        try:
            return [np.broadcast_shapes(self.shape, *(x.shape for x in inputs))]
        except ValueError:
            shapes = " and ".join(str(x.shape) for x in inputs)
            raise Error(f"shapes {shapes} differ. Make each axis equal in size, or 1.") from None

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        yield replace(filling(node.output, "pointwise.wgsl", target, {}, {}), epilogue=(node,))

    @property
    def name(self) -> str:
        return self.function


@dataclass(frozen=True)
class Activation(Pointwise):
    """A function of one tensor whose derivative is the WGSL function `<name>_gradient`."""

    from_output: bool = False
    """The derivative takes the output rather than the input, which then need not be kept."""

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        derivative = Pointwise(f"{self.function}_gradient", self.constants, family=self.family)
        return [graph.apply(derivative, upstream, node.output if self.from_output else node.inputs[0])]


class Scaling(Pointwise):
    """Multiplies each element by a factor that does not depend on it, so it is its own gradient."""

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [graph.apply(self, upstream)]


class Offset(Pointwise):
    """Adds its inputs and constants."""

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [sum_to(graph, upstream, x.shape) for x in node.inputs]


class Binary(Pointwise):
    """A function of two tensors with the WGSL derivatives `<name>_left` and `<name>_right`."""

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        derivatives = [Pointwise(f"{self.function}_{side}", family=self.family) for side in ("left", "right")]
        return [
            sum_to(graph, graph.apply(derivative, upstream, *node.inputs), x.shape)
            for derivative, x in zip(derivatives, node.inputs, strict=True)
        ]


class Product(Pointwise):
    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        left, right = node.inputs
        return [
            sum_to(graph, graph.apply(self, upstream, right), left.shape),
            sum_to(graph, graph.apply(self, upstream, left), right.shape),
        ]


ADD = Offset("add")
MULTIPLY = Product("multiply")
MAXIMUM = Binary("maximum")
RELU = Activation("relu", from_output=True)
SQUARE = Activation("square")


def scale(factor: float) -> Op:
    return Scaling("scale", (float(factor),))


def shift(offset: float) -> Op:
    return Offset("shift", (float(offset),))


def power(exponent: float) -> Op:
    """Keeps the sign for odd exponents and drops it for all others."""
    return Activation("power", (float(exponent), float(exponent % 2 == 1)))


def root(degree: float) -> Op:
    """Keeps the sign. Its gradient at zero is zero."""
    return Activation("root", (float(degree),), from_output=True)


def inverse_norm(length: float) -> Op:
    """From a sum of squares, the factor that scales the vector to this length."""
    return Activation("inverse_norm", (float(length),))


def dropout(probability: float, stream: int) -> Op:
    """Each `stream` draws its own mask. The backward pass draws it again, so it is never stored."""
    boost = 1 / (1 - probability) if probability < 1 else 0.0
    return Scaling("dropout", (float(probability), boost, stream), positional=True, family="dropout")


def subtract(graph: Graph, left: Tensor, right: Tensor) -> Tensor:
    return graph.apply(ADD, left, graph.apply(scale(-1), right))
