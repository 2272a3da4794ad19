"""Winograd's minimal filtering: a convolution as transforms around a much smaller grouped one.

F(m, r) gives m outputs of an r-tap filter from m + r - 1 products, one for each interpolation
*point*. It is applied along the width, and may be applied again along the height. Each point is
then one group of a convolution on the matrix-product core, with one tap on the transformed axes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval, polyvander

from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import Binding, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.elements import for_each_element

Matrix = tuple[tuple[float, ...], ...]

# With infinity, eight points. More would amplify rounding errors past 1e-4.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
MOST_POINTS = len(_POINTS) + 1


class Matrices(NamedTuple):
    """Each has a row for each point. Outputs are `outputs.T @ ((data @ d) * (filter @ g))`."""

    data: Matrix
    filter: Matrix
    outputs: Matrix


@cache
def matrices(tile: int, taps: int) -> Matrices:
    """The Toom-Cook construction of F(tile, taps). The last row is the point at infinity."""
    points = np.array(_POINTS[: tile + taps - 2])
    lagrange = [polyfromroots(np.delete(points, i)) for i in range(len(points))]
    scales = np.array([polyval(point, basis) for point, basis in zip(points, lagrange, strict=True)])
    parts = (
        [*(np.append(basis, 0) for basis in lagrange), polyfromroots(points)],
        [*(polyvander(points, taps - 1) / scales[:, None]), np.eye(taps)[-1]],
        [*polyvander(points, tile - 1), np.eye(tile)[-1]],
    )
    return Matrices(*(tuple(tuple(row.tolist()) for row in part) for part in parts))


@dataclass(frozen=True)
class WinogradTransform(Op):
    """Multiplies each tile along one axis by a matrix, which gives the tile's value at each point.

    (A, length, B, [groups,] C) -> (A, tiles, B, groups x points, C), where A and B are any axes.
    Tile t starts at `t * stride + offset`, and what lies outside the tensor is zero.
    """

    matrix: Matrix
    axis: int
    stride: int
    offset: int
    tiles: int
    shape: Shape
    """Of the input."""

    @property
    def spread_shape(self) -> Shape:
        outer = list(self.shape[:3])
        outer[self.axis] = self.tiles
        return (*outer, len(self.matrix) * math.prod(self.shape[3:-1]), self.shape[-1])

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [self.spread_shape]

    def kernel(self, shader: str, node: Node, positions: int, target: Target) -> Kernel:
        """A kernel with one element for each of `positions` along the axis."""
        outer, groups = math.prod(self.shape[: self.axis]), math.prod(self.shape[3:-1])
        inner = math.prod(self.shape[self.axis + 1 : -1])
        constants: dict[str, Constant] = {
            "MATRIX": self.matrix,
            "POINTS": len(self.matrix),
            "STRIDE": self.stride,
            "OFFSET": self.offset,
            "TILES": self.tiles,
            "LENGTH": self.shape[self.axis],
            "POSITIONS": positions,
            "INNER": inner,
            "GROUPS": groups,
        }
        grid = outer * positions * inner, node.output.columns
        bindings, result = {"x": Binding(node.inputs[0], outer)}, Binding.output(node.output, outer)
        return for_each_element(shader, target, grid, bindings, constants, result=result)

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        yield self.kernel("winograd/spread.wgsl", node, self.tiles, target)


@dataclass(frozen=True)
class TransposedTransform(Op):
    """The transpose of a WinogradTransform."""

    spread: WinogradTransform

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [self.spread.shape]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        it = self.spread
        yield it.kernel(
            "winograd/gather.wgsl", node, ceil_div(it.shape[it.axis] - it.offset, it.stride), target
        )
