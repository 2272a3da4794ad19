"""Random changes to a batch of images. They come before all weights, so they have no gradients."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from gpuconv.arguments import Pair
from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import Kernel, Node, Op, Shape, Tensor
from gpuconv.ops.elements import filling, sample_input


@dataclass(frozen=True)
class Augment(Op):
    """(images, and for some each image's mean colour) -> images of `size`. See wgsl/augment/."""

    kind: str
    size: Pair
    stream: int
    constants: Mapping[str, Constant]

    takes_epilogue: ClassVar[bool] = True
    reads_step: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [(inputs[0].shape[0], *self.size, inputs[0].channels)]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        bindings = dict(zip(("x", "mean"), map(sample_input, node.inputs), strict=False))
        _, height, width, _ = node.inputs[0].shape
        constants = {
            "HEIGHT": height,
            "WIDTH": width,
            "RESULT_HEIGHT": self.size[0],
            "RESULT_WIDTH": self.size[1],
            "STREAM": self.stream,
            **self.constants,
        }
        yield filling(node.output, f"augment/{self.kind}.wgsl", target, bindings, constants)

    @property
    def name(self) -> str:
        return self.kind
