"""The way in: a batch is uploaded as it is stored, bytes or floats, and unpacked on the device."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gpuconv.gpu import Target
from gpuconv.graph import LANES, Graph, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.graph.layout import VECTOR_BYTES
from gpuconv.ops.elements import filling, sample_input


@dataclass(frozen=True)
class Unpack(Op):
    """Densely packed samples -> a tensor. With no real sample, it is all zeros."""

    shape: Shape
    from_bytes: bool

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [self.shape]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        constants = {
            "FROM_BYTES": self.from_bytes,
            "CHANNELS": node.output.channels,
            "PIXELS": node.output.rows // self.shape[0],
        }
        yield filling(
            node.output, "shape/unpack.wgsl", target, {"packed": sample_input(node.inputs[0])}, constants
        )


class Feed:
    """A graph input: `packed` is uploaded, and `tensor` is what the layers see."""

    def __init__(self, graph: Graph, shape: Shape, from_bytes: bool) -> None:
        self._dtype = np.dtype(np.uint8 if from_bytes else np.float32)
        self._size = math.prod(shape[1:])
        vectors = ceil_div(self._size * self._dtype.itemsize, VECTOR_BYTES)
        self.packed = Tensor((shape[0], vectors * LANES), scalar="u32")
        self.tensor = graph.apply(Unpack(shape, from_bytes), self.packed)

    def pack(self, batch: NDArray[Any]) -> NDArray[Any]:
        """The batch with each sample filling whole vectors.

        A short batch is filled up with its last sample. Zeros might give a layer infinities, which the
        padding's zero gradient would turn into NaN.
        """
        samples = np.ascontiguousarray(batch, self._dtype).reshape(len(batch), self._size)
        spare = -self._size % (VECTOR_BYTES // self._dtype.itemsize)
        missing = self.packed.rows - len(samples) if len(samples) else 0
        return np.pad(samples, ((0, missing), (0, spare)), "edge") if missing or spare else samples
