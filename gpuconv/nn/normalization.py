"""Layers that normalise their input. Each keeps its shape."""

from collections.abc import Sequence

import numpy as np

from gpuconv.arguments import number, whole, whole_numbers
from gpuconv.errors import Error
from gpuconv.nn.layer import Layer, fixed
from gpuconv.nn.parameter import Parameter
from gpuconv.nn.tape import current_tape
from gpuconv.nn.traced import Traced, record
from gpuconv.primitives import norms
from gpuconv.primitives.rearranging import PerChannel, expect_channels
from gpuconv.primitives.sizes import shape_text

LEAST_TUNING_MOMENTUM = 0.1
"""PyTorch's default. Slower statistics suit a long first training, but would outlast a fine-tuning."""


class _Norm(Layer):
    def _set_affine(self, shape: tuple[int, ...], eps: float, affine: bool) -> None:
        self.eps = number("eps", eps, least=1e-30)
        self.weight = Parameter.filled(shape, np.ones) if affine else None
        self.bias = Parameter.filled(shape, np.zeros) if affine else None

    def _over_pixels(self, x: Traced, channels: int, argument: str, groups: int | None) -> Traced:
        if value := current_tape().peek(x):
            expect_channels(value, channels, argument)
        y = record(norms.Standardize, x, axes="spatial", eps=self.eps, groups=groups)
        y = y * record(PerChannel, self.weight, x) if self.weight else y
        return y + record(PerChannel, self.bias, x) if self.bias else y


class BatchNorm2d(_Norm):
    """Normalises each channel of (N, ..., C): over the batch in training, else by running statistics."""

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
        self.num_features, self.affine = whole("num_features", num_features), bool(affine)
        self.momentum = number("momentum", momentum, 0, 1)
        self.track_running_stats = fixed("track_running_stats", track_running_stats, True)
        self.weight_total = None if weight_total is None else number("weight_total", weight_total, least=0)
        shape = (self.num_features,)
        self._set_affine(shape, eps, affine)
        self.running_mean = Parameter.filled(shape, np.zeros, trainable=False)
        self.running_var = Parameter.filled(shape, np.ones, trainable=False)

    def forward(self, x: Traced) -> Traced:
        affine = self.weight or np.ones(self.num_features), self.bias or np.zeros(self.num_features)
        settings = {"eps": self.eps, "momentum": self.momentum, "weight_total": self.weight_total}
        return record(norms.BatchNorm, x, self.running_mean, self.running_var, *affine, **settings)


class BatchNorm1d(BatchNorm2d):
    """Batch norm for (N, C) and (N, L, C)."""


class InstanceNorm2d(_Norm):
    """Normalises each channel of each sample of (N, H, W, C) over its pixels."""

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
        self.momentum = number("momentum", momentum, 0, 1)
        self.track_running_stats = fixed("track_running_stats", track_running_stats, False)
        self._set_affine((self.num_features,), eps, affine)

    def forward(self, x: Traced) -> Traced:
        return self._over_pixels(x, self.num_features, "num_features", None)


class GroupNorm(_Norm):
    """Normalises each sample of (N, ..., C) over the pixels of each of `num_groups` runs of channels."""

    def __init__(self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True) -> None:
        self.num_groups, self.num_channels = (
            whole("num_groups", num_groups),
            whole("num_channels", num_channels),
        )
        if num_channels % num_groups:
            raise Error(f"num_groups={num_groups} must divide num_channels={num_channels}")
        self.affine = bool(affine)
        self._set_affine((self.num_channels,), eps, affine)

    def forward(self, x: Traced) -> Traced:
        return self._over_pixels(x, self.num_channels, "num_channels", self.num_groups)


class LayerNorm(_Norm):
    """Normalises over the last axes, of `normalized_shape`. On images, LayerNorm(C) is ConvNeXt's."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        sizes = normalized_shape if isinstance(normalized_shape, tuple | list) else [normalized_shape]
        self.normalized_shape = whole_numbers("normalized_shape", sizes)
        self.elementwise_affine = bool(elementwise_affine)
        self._set_affine(self.normalized_shape, eps, elementwise_affine)
        self.bias = self.bias if bias else None

    def forward(self, x: Traced) -> Traced:
        count = len(self.normalized_shape)
        if (value := current_tape().peek(x)) and value.shape[-count:] != self.normalized_shape:
            raise Error(
                f"it takes last axes of {self.normalized_shape}, but gets {shape_text(value.shape)}. "
                "Change normalized_shape, or permute the input."
            )
        y = record(norms.Standardize, x, axes=range(-count, 0), eps=self.eps)
        y = y * self.weight if self.weight else y
        return y + self.bias if self.bias else y


class LocalResponseNorm(Layer):
    """x / (k + alpha * the mean square of `size` neighbouring channels) ** beta, on (N, ..., C)."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        self.size = whole("size", size)
        self.alpha, self.beta, self.k = number("alpha", alpha), number("beta", beta), number("k", k)

    def forward(self, x: Traced) -> Traced:
        return record(norms.LocalResponse, x, size=self.size, alpha=self.alpha, beta=self.beta, k=self.k)
