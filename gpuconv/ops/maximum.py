"""The maximum over axes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from gpuconv.gpu import Target
from gpuconv.graph import Binding, Graph, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.elements import filling
from gpuconv.ops.elementwise import apply
from gpuconv.ops.reduce import Sum

_FAN_IN = 256


@dataclass(frozen=True)
class ReduceMax(Op):
    """The maximum over the axes from `start` up to `stop`, which keep size 1."""

    start: int
    stop: int

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return Sum(self.start, self.stop).shapes(*inputs)

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        """Equal values share the gradient, as in PyTorch's amax."""
        winners = apply(graph, "equal", node.inputs[0], node.output)
        share = apply(graph, "divide", upstream, graph.apply(Sum(self.start, self.stop), winners))
        return [apply(graph, "multiply", winners, share)]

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
            yield filling(level, "reduce/maximum.wgsl", target, bindings, constants, min(terms, _FAN_IN))
            x = level
