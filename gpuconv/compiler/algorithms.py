"""Choosing how each convolution is computed: directly, or through Winograd's transforms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from functools import cache, lru_cache, reduce
from itertools import product
from typing import NamedTuple

from gpuconv.gpu import Target
from gpuconv.graph import Graph, Node, Op, Shape, Tensor, ceil_div
from gpuconv.graph.layout import byte_size
from gpuconv.ops.conv import Conv, ConvOp, DataGradient, Geometry, WeightGradient
from gpuconv.ops.tiling import best_tiling
from gpuconv.ops.window import Axis, Window
from gpuconv.ops.winograd import MOST_POINTS, TransposedTransform, WinogradTransform, matrices

# The estimates are rough, so a transform has to promise a clear gain.
_REQUIRED_GAIN = 1.15
_LARGEST_UNSLICED_BYTES = 128 << 20


class Algorithm(NamedTuple):
    """The outputs in a Winograd tile along each axis. 1 leaves the axis untransformed."""

    down: int = 1
    across: int = 1

    def __str__(self) -> str:
        return f"Winograd {self.down}x{self.across}" if self != Algorithm() else "direct"


class Problem(NamedTuple):
    geometry: Geometry
    batch: int
    fixed_weights: bool
    """The filters' transform then runs once, not at each step."""
    half: bool = False
    """Untransformed, it multiplies in f16. The transforms would cost more digits than f16 can spare."""

    @property
    def key(self) -> str:
        """Names the problem in the tuner's cache and in checkpoints."""
        it = self.geometry
        sizes = [
            *astuple(it.window.down),
            *astuple(it.window.across),
            *it.size,
            it.inputs,
            it.outputs,
            self.batch,
            self.fixed_weights,
        ]
        return ",".join(str(int(size)) for size in sizes) + ",f16" * self.half


class Factored:
    """A convolution as transforms of its image, filters and maps, around an `inner` convolution."""

    def __init__(self, problem: Problem, algorithm: Algorithm) -> None:
        it = problem.geometry
        axes = [it.window.down, it.window.across]
        self.shapes: list[Shape] = [
            (problem.batch, *it.size, it.inputs),
            (axes[0].kernel, axes[1].kernel, it.inputs, it.outputs),
            (problem.batch, *it.window.output_size(it.size), it.outputs),
        ]
        self.image: list[WinogradTransform] = []
        self.filters: list[WinogradTransform] = []
        self.maps: list[WinogradTransform] = []
        for side in (1, 0):
            if (tile := algorithm[side]) > 1:
                self._transform(side, axes[side], tile)
                axes[side] = Axis()
        image = self.shapes[0]
        self.inner = replace(
            it, window=Window(*axes), size=(image[1], image[2]), groups=math.prod(image[3:-1])
        )

    def roles(
        self, op: ConvOp
    ) -> tuple[list[WinogradTransform], list[WinogradTransform], list[WinogradTransform]]:
        """The transforms of the op's two inputs, and those of its output."""
        if isinstance(op, WeightGradient):
            return self.image, self.maps, self.filters
        if isinstance(op, DataGradient):
            return self.maps, self.filters, self.image
        return self.image, self.filters, self.maps

    def _transform(self, side: int, axis: Axis, tile: int) -> None:
        image, filters, maps = self.shapes
        it, tiles = matrices(tile, axis.kernel), ceil_div(maps[1 + side], tile)
        self.image.append(WinogradTransform(it.data, 1 + side, tile, -axis.before, tiles, image))
        self.filters.append(WinogradTransform(it.filter, side, axis.kernel, 0, 1, filters))
        self.maps.append(WinogradTransform(it.outputs, 1 + side, tile, 0, tiles, maps))
        self.shapes = [spreads[-1].spread_shape for spreads in (self.image, self.filters, self.maps)]


def candidates(problem: Problem, buffer_bytes: int) -> list[Algorithm]:
    geometry = problem.geometry

    def fits(algorithm: Algorithm) -> bool:
        it = Factored(problem, algorithm)
        # With one channel in and out, the points would go to kernels that take groups as channels.
        if it.inner.is_depthwise:
            return False
        image, filters, maps = map(byte_size, it.shapes)
        largest = max(image, maps)
        return largest <= buffer_bytes and max(largest // problem.batch, filters) <= _LARGEST_UNSLICED_BYTES

    def tiles(axis: Axis) -> list[int]:
        suits = geometry.groups == 1 and axis.stride == axis.dilation == 1 and axis.kernel > 2
        return [1, *(tile for tile in (2, 4, 6) if suits and tile + axis.kernel - 1 <= MOST_POINTS)]

    pairs = product(tiles(geometry.window.down), tiles(geometry.window.across))
    transforms = (Algorithm(down, across) for down, across in pairs if across > 1)
    return [Algorithm(), *filter(fits, transforms)]


@lru_cache(4096)
def best_guess(problem: Problem, offered: tuple[Algorithm, ...], target: Target) -> Algorithm:
    def cost(algorithm: Algorithm) -> float:
        it = Factored(problem, algorithm)
        spreads = it.image + it.maps + ([] if problem.fixed_weights else it.filters)
        moved = sum(byte_size(shape) / 4 for op in spreads for shape in (op.shape, op.spread_shape))
        moved += sum(byte_size(shape) / 4 for shape in it.shapes)
        [size] = Conv(it.inner, it.shapes[-1], half=problem.half and not spreads).dimensions(
            problem.batch, target
        )
        total = (
            best_tiling(size, target).cost + moved * target.costs.access + len(spreads) * target.costs.launch
        )
        return total * _REQUIRED_GAIN ** len(it.image)

    return min(offered, key=cost)


def choose_algorithms(
    nodes: Sequence[Node], fixed: set[Tensor], choose: Callable[[Problem], Algorithm]
) -> list[Node]:
    """Rewrite the convolutions for which `choose` picks a transform. `fixed` tensors never change."""
    graph = Graph()
    trained = {node.op.geometry for node in nodes if isinstance(node.op, WeightGradient)}

    # Remembering results lets a convolution and its gradients share their transforms.
    @cache
    def apply(x: Tensor, op: Op) -> Tensor:
        return graph.apply(op, x)

    for node in nodes:
        op = node.op
        if not isinstance(op, ConvOp):
            graph.nodes.append(node)
            continue
        is_fixed = op.geometry not in trained and node.inputs[1] in fixed
        problem = Problem(op.geometry, node.inputs[0].shape[0], is_fixed, op.half)
        if (algorithm := choose(problem)) == Algorithm():
            graph.nodes.append(node)
            continue
        it = Factored(problem, algorithm)
        left, right, result = it.roles(op)
        graph.layer = node.layer
        operands = reduce(apply, left, node.inputs[0]), reduce(apply, right, node.inputs[1])
        products = graph.apply(
            replace(op, geometry=it.inner, half=False, shape=result[-1].spread_shape), *operands
        )
        reduce(apply, map(TransposedTransform, reversed(result)), products)
        graph.nodes[-1] = replace(graph.nodes[-1], outputs=node.outputs)
    return graph.nodes
