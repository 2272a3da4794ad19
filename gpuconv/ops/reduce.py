"""Sums over axes, as a tree of short runs added in a fixed order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar

from gpuconv.gpu import Target
from gpuconv.graph import Binding, Graph, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.elements import row_output
from gpuconv.ops.pointwise import Pointwise
from gpuconv.ops.shape import reshape
from gpuconv.ops.teams import Teams, run_input


@dataclass(frozen=True)
class Sum(Op):
    """`factor` times the sum over the axes from `start` up to `stop`, which keep size 1."""

    start: int
    stop: int
    factor: float = 1.0

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        shape = inputs[0].shape
        return [shape[: self.start] + (1,) * (self.stop - self.start) + shape[self.stop :]]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [graph.apply(Pointwise("scale", (self.factor,), shape=node.inputs[0].shape), upstream)]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        [x] = node.inputs
        outer = math.prod(x.shape[: self.start])
        return sum_into(node.output, x, target, outer, self.factor, across_lanes=self.stop == len(x.shape))


def sum_into(
    result: Tensor,
    x: Tensor,
    target: Target,
    outer: int = 1,
    factor: float = 1.0,
    across_lanes: bool = False,
) -> Iterator[Kernel]:
    """With x as [outer, terms, inner] vectors and the result as [outer, inner], add up the terms."""
    inner_rows, terms = result.rows // outer, x.vectors // result.vectors
    teams = Teams.for_sums(terms, result.rows, result.columns, target)
    runs, inner = ceil_div(terms, teams.fan_in), inner_rows * result.columns
    level = result if runs == 1 else Tensor((runs * result.rows, result.channels))
    constants = {
        "TERM_COUNT": terms,
        "RUNS": runs,
        "INNER": inner,
        "INNER_ROWS": inner_rows,
        "ACROSS_LANES": across_lanes,
        "FACTOR": factor if runs == 1 else 1.0,
    }
    source = Binding(x, outer) if outer > 1 else run_input(x, teams.fan_in * inner)
    yield teams.kernel(
        "reduce/sum.wgsl", (level.rows, level.columns), {"x": source}, constants, row_output(level)
    )
    if runs > 1:
        yield from sum_into(result, level, target, outer, factor)


def mean(graph: Graph, x: Tensor, start: int, stop: int) -> Tensor:
    return graph.apply(Sum(start, stop, 1 / math.prod(x.shape[start:stop])), x)


def sum_to(graph: Graph, x: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast from `shape`."""
    aligned = (1,) * (len(x.shape) - len(shape)) + shape
    for is_summed, run in groupby(range(len(aligned)), lambda axis: aligned[axis] == 1):
        axes = [axis for axis in run if x.shape[axis] > 1]
        if is_summed and axes:
            x = graph.apply(Sum(axes[0], axes[-1] + 1), x)
    return reshape(graph, x, shape)
