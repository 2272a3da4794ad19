"""Picking values along the last axis, at places that are computed on the device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from gpuconv.gpu import Target
from gpuconv.graph import Graph, Kernel, Node, Op, Shape, Tensor
from gpuconv.ops.elements import filling, row_input

MOST_PICKS = 65_536
"""From one row. The gradient looks through them all, within the loop budget."""


class Gather(Op):
    """x (..., SIZE), places (..., PICKS) -> (..., PICKS)."""

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [inputs[1].shape]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor | None]:
        x, places = node.inputs
        return [graph.apply(GatherGradient(x.shape), upstream, places), None]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        x, places = node.inputs
        bindings = {"x": row_input(x), "places": row_input(places)}
        yield filling(node.output, "shape/gather.wgsl", target, bindings, {"SIZE": x.channels})


@dataclass(frozen=True)
class GatherGradient(Op):
    shape: Shape

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [self.shape]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        upstream, places = node.inputs
        bindings = {"dy": row_input(upstream), "places": row_input(places)}
        constants = {"PICKS": places.channels, "PICK_COLUMNS": places.columns}
        yield filling(node.output, "shape/gather_gradient.wgsl", target, bindings, constants, places.columns)
