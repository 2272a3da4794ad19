"""Batch norm, and the preprocessing that is saved with a model as layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.arguments import number, whole
from gpuconv.errors import Error
from gpuconv.graph import Graph, Shape, State, Tensor
from gpuconv.nn.layer import Layer, expect_channels, expect_image, fixed, sample_axis, sample_shape
from gpuconv.nn.parameter import Parameter
from gpuconv.nn.samples import as_inputs, check_finite, real_array
from gpuconv.nn.tracing import Trace
from gpuconv.ops import functions, pointwise
from gpuconv.ops.conv import dense
from gpuconv.ops.norm import batch_norm
from gpuconv.ops.pool import Pool, pool2d
from gpuconv.ops.reduce import Sum, mean
from gpuconv.ops.resample import check_table, resample
from gpuconv.ops.shape import reshape
from gpuconv.ops.window import Axis, Window

LEAST_TUNING_MOMENTUM = 0.1
"""PyTorch's default. Slower statistics suit a long first training, but would outlast a fine-tuning."""


class BatchNorm2d(Layer):
    """It also takes (N, features), as PyTorch's BatchNorm1d does."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        weight_total: float | None = None,
    ) -> None:
        """With `weight_total`, the running statistics are Caffe's: see docs/caffe.md."""
        self.num_features = whole("num_features", num_features)
        self.eps = number("eps", eps, least=1e-30)
        self.momentum = number("momentum", momentum, 0, 1)
        self.affine = bool(affine)
        self.track_running_stats = fixed("track_running_stats", track_running_stats, True)
        self.weight_total = None if weight_total is None else number("weight_total", weight_total, least=0)
        shape = (self.num_features,)
        self.weight = Parameter(shape, np.ones) if affine else None
        self.bias = Parameter(shape, np.zeros) if affine else None
        self.running_mean = Parameter(shape, np.zeros, trainable=False)
        self.running_var = Parameter(shape, np.ones, trainable=False)

    def options(self) -> dict[str, Any]:
        options = super().options()
        if self.weight_total is None:
            del options["weight_total"]
        return options

    def build(self, trace: Trace, x: Tensor) -> Tensor:
        expect_channels(x, self.num_features, "num_features")
        graph = trace.graph
        running = graph.state(self.running_mean), graph.state(self.running_var)
        weight = graph.state(self.weight or State(np.ones(self.num_features)))
        bias = graph.state(self.bias or State(np.zeros(self.num_features)))
        momentum = self.momentum if trace.training and not self.running_mean.frozen else None
        return batch_norm(graph, x, running, (weight, bias), self.eps, momentum, self.weight_total)


class InstanceNorm2d(Layer):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
    ) -> None:
        """`momentum` changes nothing, as there are no running statistics."""
        self.num_features, self.affine = whole("num_features", num_features), bool(affine)
        self.eps, self.momentum = number("eps", eps, least=1e-30), number("momentum", momentum, 0, 1)
        self.track_running_stats = fixed("track_running_stats", track_running_stats, False)
        self.weight, self.bias = (
            Parameter((self.num_features,), fill) if affine else None for fill in (np.ones, np.zeros)
        )

    def build(self, trace: Trace, x: Tensor) -> Tensor:
        if len(x.shape) < 3:
            expect_image(x)
        expect_channels(x, self.num_features, "num_features")
        graph, last = trace.graph, len(x.shape) - 1
        centred = graph.apply(functions.SUBTRACT, x, mean(graph, x, 1, last))
        variance = mean(graph, graph.apply(pointwise.SQUARE, centred), 1, last)
        deviation = graph.apply(functions.SQRT, graph.apply(pointwise.shift(self.eps), variance))
        y = graph.apply(functions.DIVIDE, centred, deviation)
        if self.weight and self.bias:
            y = graph.apply(pointwise.MULTIPLY, y, graph.state(self.weight))
            y = graph.apply(pointwise.ADD, y, graph.state(self.bias))
        return y


class LocalResponseNorm(Layer):
    """x / (k + alpha * the mean square of `size` neighbouring channels) ** beta."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        self.size = whole("size", size)
        self.alpha, self.beta, self.k = number("alpha", alpha), number("beta", beta), number("k", k)

    def neighbourhood_mean(self, graph: Graph, x: Tensor) -> Tensor:
        check_table(x.channels, self.size)
        places = np.add.outer(np.arange(self.size) - self.size // 2, np.arange(x.channels))
        return resample(graph, x, sample_axis(-1, x), places, 1 / self.size)

    def build(self, trace: Trace, x: Tensor) -> Tensor:
        graph = trace.graph
        energy = self.neighbourhood_mean(graph, graph.apply(pointwise.SQUARE, x))
        base = graph.apply(pointwise.shift(self.k), graph.apply(pointwise.scale(self.alpha), energy))
        factor = graph.apply(functions.POWER, base, graph.state(State([-self.beta])))
        return graph.apply(pointwise.MULTIPLY, x, factor)


class SpatialResponseNorm(LocalResponseNorm):
    """Caffe's LRN within a channel: the neighbours are a square of `size` by `size` pixels."""

    def neighbourhood_mean(self, graph: Graph, x: Tensor) -> Tensor:
        expect_image(x)
        axis = Axis(self.size, before=self.size // 2, after=(self.size - 1) // 2)
        return pool2d(graph, x, Pool(Window(axis, axis), takes_maximum=False))


class Normalize(Layer):
    """(x - mean) / std, with one value for all channels or one for each."""

    def __init__(self, mean: float | Sequence[float], std: float | Sequence[float]) -> None:
        self.mean = [number("mean", value) for value in real_array("mean", mean).ravel().tolist()]
        self.std = [number("std", value, least=1e-30) for value in real_array("std", std).ravel().tolist()]
        if 0 in (counts := {len(self.mean), len(self.std)}) or len(counts - {1}) > 1:
            raise Error(
                f"mean has {len(self.mean)} values and std has {len(self.std)}. Give one, or one a channel."
            )

    def build(self, trace: Trace, x: Tensor) -> Tensor:
        if (channels := max(len(self.mean), len(self.std))) > 1:
            expect_channels(x, channels, "mean and std")
        graph = trace.graph
        centred = graph.apply(pointwise.ADD, x, graph.state(State(np.negative(self.mean))))
        return graph.apply(pointwise.MULTIPLY, centred, graph.state(State(np.reciprocal(self.std))))


class ContrastNorm(Layer):
    """Subtracts each sample's own mean, then scales the sample to the L2 norm `scale`."""

    def __init__(self, scale: float = 55.0) -> None:
        self.scale = number("scale", scale, least=0)

    def build(self, trace: Trace, x: Tensor) -> Tensor:
        graph, rank = trace.graph, len(x.shape)
        centred = pointwise.subtract(graph, x, mean(graph, x, 1, rank))
        squares = graph.apply(Sum(1, rank), graph.apply(pointwise.SQUARE, centred))
        return graph.apply(
            pointwise.MULTIPLY, centred, graph.apply(pointwise.inverse_norm(self.scale), squares)
        )


class ZCA(Layer):
    """Whitening: (x - mean) @ matrix over each flattened sample. Make one with `ZCA.fit`."""

    _CHUNK = 4096

    def __init__(self, shape: Shape) -> None:
        if not isinstance(shape, tuple | list) or not shape:
            raise Error(f"shape must be one sample's, such as (32, 32, 3), not {shape!r}")
        self.shape = tuple(whole("shape", size) for size in shape)
        size = math.prod(self.shape)
        self.matrix = Parameter((size, size), lambda _: np.eye(size, dtype=np.float32), trainable=False)
        self.mean = Parameter((size,), np.zeros, trainable=False)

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

    def build(self, trace: Trace, x: Tensor) -> Tensor:
        if x.shape[1:] != self.shape:
            expect_channels(x, self.shape[-1], "shape")
            raise Error(
                f"it was fitted to samples of shape {self.shape}, not {sample_shape(x)}. Resize them."
            )
        graph = trace.graph
        flat = reshape(graph, x, (x.shape[0], math.prod(self.shape)))
        centred = pointwise.subtract(graph, flat, graph.state(self.mean))
        return reshape(graph, dense(graph, centred, graph.state(self.matrix)), x.shape)
