"""Maxout: the maximum of each run of `pieces` consecutive channels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from gpuconv.gpu import Target
from gpuconv.graph import Graph, Kernel, Node, Op, Shape, Tensor
from gpuconv.ops.elements import filling, row_input, row_output

MOST_PIECES = 1024
"""The kernel is unrolled over the pieces."""


@dataclass(frozen=True)
class Maxout(Op):
    """Outputs the maxima, and the number of the piece that won."""

    pieces: int

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        [x] = inputs
        return [(*x.shape[:-1], x.channels // self.pieces)] * 2

    def f16_safe_tensors(self, node: Node) -> Sequence[Tensor]:
        return *node.inputs, *node.outputs

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [graph.apply(MaxoutGradient(self.pieces), upstream, node.outputs[1])]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        [x] = node.inputs
        bindings = {"x": row_input(x), "winner": row_output(node.outputs[1])}
        constants = {"PIECES": self.pieces, "SOURCE_COLUMNS": x.columns}
        yield filling(node.output, "pool/maxout.wgsl", target, bindings, constants)


@dataclass(frozen=True)
class MaxoutGradient(Op):
    pieces: int

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [(*inputs[0].shape[:-1], inputs[0].channels * self.pieces)]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        upstream, winner = node.inputs
        bindings = {"upstream": row_input(upstream), "winner": row_input(winner)}
        yield filling(node.output, "pool/maxout_gradient.wgsl", target, bindings, {"PIECES": self.pieces})
