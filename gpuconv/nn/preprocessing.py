"""The preprocessing that is saved with a model as its first layers. Each keeps its input's shape."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.arguments import number, whole
from gpuconv.errors import Error
from gpuconv.graph import Shape
from gpuconv.nn.layer import Layer
from gpuconv.nn.parameter import Parameter
from gpuconv.nn.samples import as_inputs, check_finite, real_array
from gpuconv.nn.tape import current_tape
from gpuconv.nn.traced import Traced, apply, record
from gpuconv.primitives.host import ExpectShape
from gpuconv.primitives.rearranging import PerChannel, expect_channels
from gpuconv.primitives.reductions import Reduce
from gpuconv.primitives.sizes import shape_text


class Normalize(Layer):
    """(x - mean) / std on (N, ..., C), with one value for all channels or one for each."""

    def __init__(self, mean: float | Sequence[float], std: float | Sequence[float]) -> None:
        self.mean = [number("mean", value) for value in real_array("mean", mean).ravel().tolist()]
        self.std = [number("std", value, least=1e-30) for value in real_array("std", std).ravel().tolist()]
        if 0 in (counts := {len(self.mean), len(self.std)}) or len(counts - {1}) > 1:
            raise Error(
                f"mean has {len(self.mean)} values and std has {len(self.std)}. Give one, or one a channel."
            )

    def forward(self, x: Traced) -> Traced:
        mean, gain = (
            record(PerChannel, part, x, argument="mean and std")
            for part in (self.mean, np.reciprocal(self.std))
        )
        return (x - mean) * gain


class ContrastNorm(Layer):
    """Subtracts each sample's own mean, then scales the sample to the L2 norm `scale`."""

    def __init__(self, scale: float = 55.0) -> None:
        self.scale = number("scale", scale, least=0)

    def forward(self, x: Traced) -> Traced:
        centred = x - record(Reduce, x, operation="mean", axes="1:", keepdim=True)
        squares = record(Reduce, centred.square(), operation="sum", axes="1:", keepdim=True)
        return centred * (apply("inverse_norm", squares) * self.scale)


class ZCA(Layer):
    """Whitening: (x - mean) @ matrix over each flattened sample. Make one with `ZCA.fit`."""

    _CHUNK = 4096

    def __init__(self, shape: Shape) -> None:
        if not isinstance(shape, tuple | list) or not shape:
            raise Error(f"shape must be one sample's, such as (32, 32, 3), not {shape!r}")
        self.shape = tuple(whole("shape", size) for size in shape)
        size = math.prod(self.shape)
        self.matrix = Parameter.filled(
            (size, size), lambda _: np.eye(size, dtype=np.float32), trainable=False
        )
        self.mean = Parameter.filled((size,), np.zeros, trainable=False)

    @classmethod
    def fit(cls, images: ArrayLike, epsilon: float = 0.1) -> "ZCA":
        """The layer that whitens these images, with `epsilon` added to the covariance's eigenvalues."""
        epsilon = number("epsilon", epsilon, least=1e-30)
        [samples] = as_inputs([images])
        whole("the number of images", len(samples), least=2)
        check_finite("the images", samples)
        layer = cls(samples.shape[1:])
        centre = samples.mean(axis=0, dtype=np.float64).ravel()
        covariance = np.zeros((centre.size, centre.size))
        for start in range(0, len(samples), cls._CHUNK):
            centred = samples[start : start + cls._CHUNK].reshape(-1, centre.size) - centre
            covariance += centred.T @ centred
        variances, directions = np.linalg.eigh(covariance / len(samples))
        layer.mean.assign(centre)
        layer.matrix.assign(directions / np.sqrt(variances.clip(0) + epsilon) @ directions.T)
        return layer

    def forward(self, x: Traced) -> Traced:
        if (value := current_tape().peek(x)) and value.shape[1:] != self.shape:
            expect_channels(value, self.shape[-1], "shape", -1)
            raise Error(
                f"it was fitted to samples of shape {self.shape}, not {shape_text(value.shape)}. Resize them."
            )
        record(ExpectShape, x, sizes=(None, *self.shape))
        return ((x.flatten(1) - self.mean) @ self.matrix).reshape(-1, *self.shape)
