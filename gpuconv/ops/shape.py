"""Ops that move elements without changing them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import ClassVar

import numpy as np

from gpuconv.gpu import Target
from gpuconv.graph import LANES, Binding, Graph, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.elements import filling, for_each_element
from gpuconv.ops.resample import Table, resample


@dataclass(frozen=True)
class View(Op):
    """A reshape that leaves every element where it is. A smaller shape takes the first rows."""

    shape: Shape

    is_view: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [self.shape]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [reshape(graph, upstream, node.inputs[0].shape)]

    def lower(self, node: Node, target: Target) -> Sequence[Kernel]:
        return []


@dataclass(frozen=True)
class Rearrange(Op):
    """`x.reshape(view).transpose(axes).reshape(shape)`."""

    view: Shape
    axes: tuple[int, ...]
    shape: Shape

    takes_epilogue: ClassVar[bool] = True

    @property
    def transposed(self) -> Shape:
        return tuple(self.view[axis] for axis in self.axes)

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [self.shape]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        inverse = tuple(self.axes.index(axis) for axis in range(len(self.axes)))
        return [graph.apply(Rearrange(self.transposed, inverse, node.inputs[0].shape), upstream)]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        [x] = node.inputs
        parts = math.gcd(x.rows, self.view[0], node.output.rows) if self.axes[0] == 0 else 1
        constants = {"RANK": len(self.axes), "CHANNELS": node.output.channels, "SOURCE_CHANNELS": x.channels}
        runs = x.channels, self.view[-1], node.output.channels
        keeps_vectors = len(set(runs)) == 1 or math.gcd(*runs) % LANES == 0
        constants["MOVES_VECTORS"] = self.axes[-1] == len(self.axes) - 1 and keeps_vectors
        for position, axis in enumerate(self.axes):
            constants[f"SIZE_{position}"] = self.view[axis]
            constants[f"STRIDE_{position}"] = math.prod(self.transposed[position + 1 :])
            constants[f"SOURCE_STRIDE_{position}"] = math.prod(self.view[axis + 1 :])
        yield filling(node.output, "shape/rearrange.wgsl", target, {"x": Binding(x, parts)}, constants)


def reshape(graph: Graph, x: Tensor, shape: Shape) -> Tensor:
    if shape == x.shape:
        return x
    if shape[-1] == x.channels or shape[-1] % LANES == x.channels % LANES == 0:
        return graph.apply(View(shape), x)
    return graph.apply(Rearrange((math.prod(shape),), (0,), shape), x)


def transpose(
    graph: Graph, x: Tensor, axes: Sequence[int], shape: Shape | None = None, view: Shape | None = None
) -> Tensor:
    """Reshape to `view`, permute the axes, then reshape to `shape`."""
    view = view or x.shape
    shape = shape or tuple(view[axis] for axis in axes)
    moving = [axis for axis in axes if view[axis] > 1]
    if moving == sorted(moving):
        return reshape(graph, x, shape)
    return graph.apply(Rearrange(view, tuple(axes), shape), x)


@dataclass(frozen=True)
class Slice(Op):
    axis: int
    start: int
    stop: int

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [_resized(inputs[0].shape, self.axis, self.stop - self.start)]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        places = np.arange(node.inputs[0].shape[self.axis]) - self.start
        return [resample(graph, upstream, self.axis, Table.of(places, upstream.shape[self.axis]))]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        yield _copy(node.inputs[0], self.start, node.output, 0, self.axis, target)


@dataclass(frozen=True)
class Concat(Op):
    """One dispatch for each input, so any number of inputs fits the binding limit."""

    axis: int

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [_resized(inputs[0].shape, self.axis, sum(x.shape[self.axis] for x in inputs))]

    def _spans(self, node: Node) -> Iterator[tuple[int, int]]:
        sizes = [x.shape[self.axis] for x in node.inputs]
        return ((stop - size, stop) for size, stop in zip(sizes, accumulate(sizes), strict=True))

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [graph.apply(Slice(self.axis, start, stop), upstream) for start, stop in self._spans(node)]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        for x, (start, _) in zip(node.inputs, self._spans(node), strict=True):
            yield _copy(x, 0, node.output, start, self.axis, target)


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _copy(
    source: Tensor, read_at: int, destination: Tensor, write_at: int, axis: int, target: Target
) -> Kernel:
    """Copy all of the shorter tensor's extent along `axis`, between these two offsets."""
    piece = min(source, destination, key=lambda x: x.shape[axis])
    outer = math.prod(piece.shape[:axis])
    on_channels = axis == len(piece.shape) - 1
    row_step = 0 if on_channels else math.prod(piece.shape[axis + 1 : -1])
    read_channel, write_channel = (read_at, write_at) if on_channels else (0, 0)
    first_column, kept_lanes = divmod(write_channel, LANES)
    column_shift, lane_shift = divmod(read_channel - write_channel, LANES)
    constants = {
        "BLOCK": piece.rows // outer,
        "SOURCE_BLOCK": source.rows // outer,
        "TARGET_BLOCK": destination.rows // outer,
        "SOURCE_ROW": read_at * row_step,
        "TARGET_ROW": write_at * row_step,
        "SOURCE_COLUMNS": source.columns,
        "FIRST_COLUMN": first_column,
        "KEPT_LANES": kept_lanes,
        "COLUMN_SHIFT": column_shift,
        "LANE_SHIFT": lane_shift,
    }
    grid = piece.rows, ceil_div(kept_lanes + piece.channels, LANES)
    bindings, result = {"x": Binding(source, outer)}, Binding.output(destination, outer)
    if kept_lanes:
        bindings["y"] = replace(result, reads=True)
    return for_each_element(
        "shape/copy.wgsl", target, grid, bindings, constants, result=None if kept_lanes else result
    )
