"""Convolution and its two gradients, on the matrix-product core. A dense layer is the 1x1 case.

Images are (N, H, W, C), or any shape with the same rows. Filters are (KH, KW, C / groups, outputs).
Where a group's channels do not fill whole vectors, groups are an axis of their own before the last.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from gpuconv.arguments import Pair
from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import LANES, Binding, Graph, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops import depthwise
from gpuconv.ops.elements import sample_input
from gpuconv.ops.gemm import Product, lower_products
from gpuconv.ops.shape import reshape
from gpuconv.ops.tiles import Tile
from gpuconv.ops.tiling import Dimensions
from gpuconv.ops.window import Scan, Window


@dataclass(frozen=True)
class Geometry:
    """What a convolution and its gradients share. `inputs` and `outputs` count one group's channels."""

    window: Window
    size: Pair
    groups: int
    inputs: int
    outputs: int

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.inputs == self.outputs == 1 and depthwise.suits(self.window)

    def flops(self, batch: int, scan: Scan) -> int:
        visits = sum(phase.positions * phase.taps for phase in scan.phases)
        return 2 * batch * visits * self.groups * self.inputs * self.outputs

    def constants(self, scan: Scan) -> dict[str, Constant]:
        return {
            **scan.constants(),
            "INPUTS": self.inputs,
            "INPUT_COLUMNS": ceil_div(self.inputs, LANES),
            "OUTPUT_COLUMNS": ceil_div(self.outputs, LANES),
        }


@dataclass(frozen=True)
class ConvOp(Op):
    geometry: Geometry
    shape: Shape
    tile: Tile | None = None
    """In place of the best guess."""
    half: bool = False
    """Whether it multiplies in f16."""

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [self.shape]

    def flops(self, node: Node) -> int:
        return self.geometry.flops(node.inputs[0].shape[0], self.geometry.window.forward(self.geometry.size))

    def f16_safe_tensors(self, node: Node) -> Sequence[Tensor]:
        return node.inputs[0], node.output

    @abstractmethod
    def dimensions(self, batch: int, target: Target) -> list[Dimensions]:
        """Of each matrix product that it takes, unless it is depthwise."""


class Filtering(ConvOp):
    """Slides the filters, or their transposes, over the first input."""

    transposed: ClassVar[bool]

    @abstractmethod
    def scans(self, target: Target) -> list[Scan]: ...

    @property
    def _channels(self) -> tuple[int, int]:
        """How many of a group's channels it sums over, and how many it makes."""
        geometry = self.geometry
        return (geometry.outputs, geometry.inputs) if self.transposed else (geometry.inputs, geometry.outputs)

    def dimensions(self, batch: int, target: Target) -> list[Dimensions]:
        summed, made = self._channels
        return [
            Dimensions(
                rows=batch * scan.positions,
                width=ceil_div(made, LANES),
                steps=scan.taps * ceil_div(summed, LANES),
                groups=self.geometry.groups,
                pixels=batch * scan.positions,
                sums_pixels=False,
                channels=min(summed, LANES),
                half=self.half,
                phases=len(scan.phases),
                work_share=sum(phase.taps for phase in scan.phases) / len(scan.phases) / max(scan.taps, 1),
            )
            for scan in self.scans(target)
        ]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        x, weight = node.inputs
        geometry, batch, scans = self.geometry, x.shape[0], self.scans(target)
        if geometry.is_depthwise:
            return (depthwise.convolve(x, weight, node.output, scan, target) for scan in scans)
        constants = {
            "SOURCE_COLUMNS": ceil_div(self._channels[0], LANES),
            "TRANSPOSED": self.transposed,
            "A_ALONG_SUM": True,
            "B_ALONG_SUM": self.transposed,
        }
        products = [
            Product(
                "conv/convolve.wgsl",
                geometry.constants(scan) | constants,
                sample_input(x),
                Binding(weight),
                size,
                geometry.flops(batch, scan),
            )
            for scan, size in zip(scans, self.dimensions(batch, target), strict=True)
        ]
        return lower_products(products, node.output, target, self.tile)


class Conv(Filtering):
    """(image, filters) -> feature maps."""

    transposed = False

    @property
    def window(self) -> Window:
        return self.geometry.window

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        x, weight = node.inputs
        weight_gradient = graph.apply(WeightGradient(self.geometry, weight.shape), x, upstream)
        return [graph.apply(DataGradient(self.geometry, x.shape), upstream, weight), weight_gradient]

    def scans(self, target: Target) -> list[Scan]:
        return [self.window.forward(self.geometry.size)]


class DataGradient(Filtering):
    """(gradient of the maps, filters) -> gradient of the image."""

    transposed = True

    def scans(self, target: Target) -> list[Scan]:
        """A GPU takes all stride phases at once, since one alone seldom fills it."""
        geometry = self.geometry
        if target.cooperates and not geometry.is_depthwise:
            return geometry.window.backward_at_once(geometry.size)
        return geometry.window.backward(geometry.size)


@dataclass(frozen=True)
class WeightGradient(ConvOp):
    """(image, gradient of the maps) -> gradient of the filters."""

    bias_row: bool = False
    """The result is the filters' rows and then the sum of the maps' gradient."""

    def with_bias_row(self) -> "WeightGradient":
        return replace(self, shape=(math.prod(self.shape[:-1]) + 1, self.shape[-1]), bias_row=True)

    def dimensions(self, batch: int, target: Target) -> list[Dimensions]:
        geometry = self.geometry
        scan = geometry.window.forward(geometry.size)
        pixels, blocks = batch * scan.positions, scan.taps * ceil_div(geometry.inputs, LANES) + self.bias_row
        size = Dimensions(
            rows=blocks * LANES,
            width=ceil_div(geometry.outputs, LANES),
            steps=ceil_div(pixels, LANES),
            groups=geometry.groups,
            pixels=pixels,
            sums_pixels=True,
            channels=min(geometry.inputs, LANES),
            half=self.half,
        )
        return [size]

    def f16_safe_tensors(self, node: Node) -> Sequence[Tensor]:
        return node.inputs

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        x, upstream = node.inputs
        it = self.geometry
        scan = it.window.forward(it.size)
        if it.is_depthwise:
            return depthwise.weight_gradient(x, upstream, node.output, scan, target)
        [size] = self.dimensions(x.shape[0], target)
        product = Product(
            "conv/weight_gradient.wgsl",
            it.constants(scan) | {"A_ALONG_SUM": False, "B_ALONG_SUM": False, "BIAS_ROW": self.bias_row},
            sample_input(x),
            Binding(upstream, size.pixels),
            size,
            self.flops(node),
        )
        return lower_products([product], node.output, target, self.tile)


class ConvTranspose(DataGradient):
    """It and a convolution are each other's gradients."""

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        x, weight = node.inputs
        weight_gradient = graph.apply(WeightGradient(self.geometry, weight.shape), upstream, x)
        return [graph.apply(Conv(self.geometry, x.shape), upstream, weight), weight_gradient]


def apply_by_group(graph: Graph, op: ConvOp, x: Tensor, weight: Tensor) -> Tensor:
    """Apply the op, with the groups on an axis of their own if they do not fill whole vectors."""
    it = op.geometry
    if it.groups == 1 or it.is_depthwise or math.gcd(it.inputs, it.outputs) % LANES == 0:
        return graph.apply(op, x, weight)

    def by_group(shape: Shape) -> Shape:
        return (*shape[:-1], it.groups, shape[-1] // it.groups)

    x, weight = reshape(graph, x, by_group(x.shape)), reshape(graph, weight, by_group(weight.shape))
    return reshape(graph, graph.apply(replace(op, shape=by_group(op.shape)), x, weight), op.shape)


def dense(graph: Graph, x: Tensor, weight: Tensor) -> Tensor:
    """(N, ..., inputs) times (inputs, outputs)."""
    size = (math.prod(x.shape[1:-2]), x.shape[-2]) if len(x.shape) > 2 else (1, 1)
    geometry = Geometry(Window(), size, 1, *weight.shape)
    return graph.apply(Conv(geometry, (*x.shape[:-1], weight.channels)), x, weight)
