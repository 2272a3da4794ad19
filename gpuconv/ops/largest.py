"""The maximum over axes, and the softmax that it keeps from overflowing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from gpuconv.gpu import Target
from gpuconv.graph import Binding, Graph, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.elements import filling
from gpuconv.ops.functions import DIVIDE, EXP, LOG, MATCHES, SUBTRACT
from gpuconv.ops.pointwise import MULTIPLY
from gpuconv.ops.reduce import Sum

_FAN_IN = 256


@dataclass(frozen=True)
class Largest(Op):
    """The maximum over the axes from `start` up to `stop`, which keep size 1."""

    start: int
    stop: int
    cancels: bool = False
    """What follows does not depend on its value, so it needs no gradient."""

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return Sum(self.start, self.stop).shapes(*inputs)

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor | None]:
        """Equal values share the gradient, as in PyTorch's amax."""
        if self.cancels:
            return [None]
        winners = graph.apply(MATCHES, node.inputs[0], node.output)
        share = graph.apply(DIVIDE, upstream, graph.apply(Sum(self.start, self.stop), winners))
        return [graph.apply(MULTIPLY, winners, share)]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        [x], result = node.inputs, node.output
        outer, across_lanes = math.prod(x.shape[: self.start]), self.stop == len(x.shape)
        while x is not result:
            terms = x.vectors // result.vectors
            runs = ceil_div(terms, _FAN_IN)
            level = result if runs == 1 else Tensor((runs * result.rows, result.channels))
            constants = {
                "TERMS": terms,
                "FAN_IN": _FAN_IN,
                "RUNS": runs,
                "INNER": result.vectors // outer,
                "INNER_ROWS": result.rows // outer,
                "ACROSS_LANES": across_lanes,
                "SOURCE_COLUMNS": x.columns,
                "SOURCE_CHANNELS": x.channels,
            }
            bindings = {"x": Binding(x, outer)}
            yield filling(level, "reduce/largest.wgsl", target, bindings, constants, min(terms, _FAN_IN))
            x = level


def softmax(graph: Graph, x: Tensor, axis: int, logarithm: bool = False) -> Tensor:
    lowered = graph.apply(SUBTRACT, x, graph.apply(Largest(axis, axis + 1, cancels=True), x))
    powers = graph.apply(EXP, lowered)
    total = graph.apply(Sum(axis, axis + 1), powers)
    if logarithm:
        return graph.apply(SUBTRACT, lowered, graph.apply(LOG, total))
    return graph.apply(DIVIDE, powers, total)
