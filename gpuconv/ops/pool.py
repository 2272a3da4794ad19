"""Max and average pooling over windows of an image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import Graph, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.elements import filling, row_output, sample_input
from gpuconv.ops.window import Axis, Window

_LARGEST_AREA = 1024
LONGEST_SIDE = 16384


@dataclass(frozen=True)
class Pool(Op):
    """Outputs the pooled maps, and for max pooling the number of the tap that won."""

    window: Window
    takes_maximum: bool
    counts_padding: bool = True
    divisor: int = 0
    """If not 0, it replaces the count of an average."""

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        batch, height, width, channels = inputs[0].shape
        return [(batch, *self.window.output_size((height, width)), channels)] * (1 + self.takes_maximum)

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [graph.apply(PoolGradient(self, node.inputs[0].shape), upstream, *node.outputs[1:])]

    def f16_safe_tensors(self, node: Node) -> Sequence[Tensor]:
        # An average may be of squares, which overflow. Tap numbers are exact in 16 bits.
        fits = self.takes_maximum and self.window.area <= _LARGEST_AREA
        return (*node.inputs, *node.outputs) if fits else ()

    def constants(self, shape: Shape) -> dict[str, Constant]:
        axes = self.window.across, self.window.down
        return {
            **self.window.forward((shape[1], shape[2])).constants(),
            "MAXIMUM": self.takes_maximum,
            "DIVISOR": self.divisor,
            "COUNTED_BEFORE": tuple(axis.before * self.counts_padding for axis in axes),
            "COUNTED_AFTER": tuple(axis.after * self.counts_padding for axis in axes),
        }

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        [x] = node.inputs
        bindings = {"x": sample_input(x)}
        if self.takes_maximum:
            bindings["winner"] = row_output(node.outputs[1])
        yield filling(
            node.output, "pool/pool.wgsl", target, bindings, self.constants(x.shape), self.window.area
        )

    @property
    def name(self) -> str:
        return "MaxPool" if self.takes_maximum else "AveragePool"


@dataclass(frozen=True)
class PoolGradient(Op):
    pool: Pool
    shape: Shape

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [self.shape]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        window = self.pool.window
        overlap = tuple(ceil_div(axis.span, axis.stride) for axis in (window.across, window.down))
        bindings = {
            name: sample_input(x) for name, x in zip(("upstream", "winner"), node.inputs, strict=False)
        }
        constants = {**self.pool.constants(self.shape), "OVERLAP": overlap}
        yield filling(node.output, "pool/gradient.wgsl", target, bindings, constants, overlap[0] * overlap[1])

    @property
    def name(self) -> str:
        return f"{self.pool.name}Gradient"


def pool2d(graph: Graph, x: Tensor, pool: Pool) -> Tensor:
    down, across = pool.window.down, pool.window.across
    if down.span * across.span <= _LARGEST_AREA:
        return graph.apply(pool, x)
    # Rows, then columns: short loops, the same counts, and the same winner among equal values.
    x = graph.apply(replace(pool, window=Window(Axis(), across), divisor=min(pool.divisor, 1)), x)
    return graph.apply(replace(pool, window=Window(down, Axis())), x)
