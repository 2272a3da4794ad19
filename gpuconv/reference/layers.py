"""Float64 twins of the public `nn` names, so that one description of a network builds both."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from . import activations, axes, loss, norm, pointwise, pool, products
from .arrays import Array, Op, Result, Shape, Size
from .module import Module
from .tape import Tensor, apply
from .windows import pair


class _Layer(Module):
    """An op of the input and, if there is one, the weight; then the bias, if there is one."""

    def __init__(self, op: Op, weight: Shape | None = None, bias: bool = False) -> None:
        self.op = op
        self.weight = Tensor(np.zeros(weight)) if weight else None
        self.bias = Tensor(np.zeros(weight[0])) if weight and bias else None

    def forward(self, x: Tensor) -> Tensor:
        y = apply(self.op, x, self.weight) if self.weight else apply(self.op, x)
        return y + self.bias if self.bias else y


def _stateless(op: Op) -> Callable[..., Module]:
    return lambda *args, **kwargs: _Layer(lambda x: op(x, *args, **kwargs))


AvgPool2d = _stateless(pool.avg_pool2d)
ContrastNorm = _stateless(norm.contrast_norm)
Flatten = _stateless(pointwise.flatten)
GlobalAvgPool = _stateless(pool.global_avg_pool)
LPPool2d = _stateless(pool.lp_pool2d)
MaxPool2d = _stateless(pool.max_pool2d)
Maxout = _stateless(pointwise.maxout)
Normalize = _stateless(norm.normalize)
ReLU = _stateless(pointwise.relu)
ELU = _stateless(activations.elu)
GELU = _stateless(activations.gelu)
Hardsigmoid = _stateless(activations.hardsigmoid)
Hardswish = _stateless(activations.hardswish)
Hardtanh = _stateless(activations.hardtanh)
Identity = _stateless(activations.identity)
LeakyReLU = _stateless(activations.leaky_relu)
LocalResponseNorm = _stateless(norm.local_response_norm)
LogSoftmax = _stateless(activations.log_softmax)
ReLU6 = partial(Hardtanh, 0, 6)
Sigmoid = _stateless(activations.sigmoid)
Softmax = _stateless(activations.softmax)
Tanh = _stateless(activations.tanh)
Upsample = _stateless(axes.upsample)
AdaptiveAvgPool2d = _stateless(axes.adaptive_avg_pool)
Mish = _stateless(activations.mish)
PixelShuffle = _stateless(axes.pixel_shuffle)
PixelUnshuffle = _stateless(axes.pixel_unshuffle)
ReflectionPad2d = _stateless(partial(axes.pad, mode="reflect"))
ReplicationPad2d = _stateless(partial(axes.pad, mode="edge"))
SiLU = _stateless(activations.silu)
Softplus = _stateless(activations.softplus)
ZeroPad2d = _stateless(axes.pad)

binary_cross_entropy_with_logits = loss.binary_cross_entropy_with_logits
dice_loss = loss.dice_loss
kl_div = loss.kl_div
l1_loss = loss.l1_loss
smooth_l1_loss = loss.smooth_l1_loss
cross_entropy = loss.cross_entropy
mse_loss = loss.mse_loss
multi_margin_loss = loss.multi_margin_loss


def concat(tensors: Sequence[Tensor], axis: int = -1) -> Tensor:
    return apply(partial(pointwise.concat, axis=axis), *tensors)


def maximum(*tensors: Tensor) -> Tensor:
    return apply(pointwise.maximum, *tensors)


def minimum(a: Tensor, b: Tensor) -> Tensor:
    return apply(activations.minimum, a, b)


def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return condition * a + (1 - condition) * b


class Linear(_Layer):
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__(products.linear, (out_features, in_features), bias)


class Conv2d(_Layer):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        op = partial(products.conv2d, stride=stride, padding=padding, dilation=dilation, groups=groups)
        super().__init__(op, (out_channels, in_channels // groups, *pair(kernel_size)), bias)


class MaxoutConv2d(Conv2d):
    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Size, pieces: int = 2, **options: Any
    ) -> None:
        super().__init__(in_channels, out_channels * pieces, kernel_size, **options)
        self.maxout = Maxout(pieces)

    def forward(self, x: Tensor) -> Tensor:
        return self.maxout(super().forward(x))


class ConvTranspose2d(_Layer):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: Size, **options: Any) -> None:
        shape = (in_channels, out_channels // options.get("groups", 1), *pair(kernel_size))
        super().__init__(partial(products.conv_transpose2d, **options), shape)
        self.bias = Tensor(np.zeros(out_channels))


class PReLU(_Layer):
    def __init__(self, num_parameters: int = 1) -> None:
        super().__init__(activations.prelu, (num_parameters,))


class InstanceNorm2d(Module):
    def __init__(self, num_features: int, eps: float = 1e-5, affine: bool = False) -> None:
        self.standardize = _Layer(partial(norm.standardize, axes=(1, 2), eps=eps))
        self.weight = Tensor(np.ones(num_features)) if affine else None
        self.bias = Tensor(np.zeros(num_features)) if affine else None

    def forward(self, x: Tensor) -> Tensor:
        y = self.standardize(x)
        return y * self.weight + self.bias if self.weight and self.bias else y


class GroupNorm(Module):
    def __init__(self, num_groups: int, num_channels: int, eps: float = 1e-5) -> None:
        self.groups, self.standardize = num_groups, _Layer(partial(norm.standardize, axes=(1, 3), eps=eps))
        self.weight, self.bias = Tensor(np.ones(num_channels)), Tensor(np.zeros(num_channels))

    def forward(self, x: Tensor) -> Tensor:
        shape = x.value.shape
        grouped = x.reshape(shape[0], -1, self.groups, shape[-1] // self.groups)
        return self.standardize(grouped).reshape(*shape) * self.weight + self.bias


class LayerNorm(Module):
    def __init__(self, normalized_shape: int, eps: float = 1e-5) -> None:
        self.standardize = _Layer(partial(norm.standardize, axes=(-1,), eps=eps))
        self.weight, self.bias = Tensor(np.ones(normalized_shape)), Tensor(np.zeros(normalized_shape))

    def forward(self, x: Tensor) -> Tensor:
        return self.standardize(x) * self.weight + self.bias


class BatchNorm2d(Module):
    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True):
        self.eps, self.momentum, self.affine = eps, momentum, affine
        self.running_mean, self.running_var = np.zeros(num_features), np.ones(num_features)
        if affine:
            self.weight, self.bias = Tensor(np.ones(num_features)), Tensor(np.zeros(num_features))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            axes = tuple(range(x.value.ndim - 1))
            self.running_mean += self.momentum * (x.value.mean(axes) - self.running_mean)
            self.running_var += self.momentum * (x.value.var(axes, ddof=1) - self.running_var)
            op = partial(norm.standardize, axes=axes, eps=self.eps)
        else:
            op = partial(norm.normalize, mean=self.running_mean, std=np.sqrt(self.running_var + self.eps))
        y = apply(op, x)
        return y * self.weight + self.bias if self.affine else y


BatchNorm1d = BatchNorm2d


def _along_a_row(op: Op) -> Op:
    """The op on signals, as images that are one pixel high. Each setting becomes a pair."""

    def on_signals(*arrays: Array, **settings: int) -> Result:
        pairs = {name: (int("padding" not in name), size) for name, size in settings.items()}
        images = [x[:, :, None] if index else x[:, None] for index, x in enumerate(arrays)]
        y, pullback = op(*images, **pairs)
        return y[:, 0], lambda dy: [
            dx.reshape(x.shape) for dx, x in zip(pullback(dy[:, None]), arrays, strict=True)
        ]

    return on_signals


AdaptiveAvgPool1d = _stateless(_along_a_row(axes.adaptive_avg_pool))
AvgPool1d = _stateless(_along_a_row(pool.avg_pool2d))
MaxPool1d = _stateless(_along_a_row(pool.max_pool2d))


def Conv1d(in_channels: int, out_channels: int, kernel_size: int, **settings: int) -> Module:  # noqa: N802
    op = partial(_along_a_row(products.conv2d), **settings)
    return _Layer(op, (out_channels, in_channels, kernel_size), bias=True)


def ConvTranspose1d(in_channels: int, out_channels: int, kernel_size: int, **settings: int) -> Module:  # noqa: N802
    layer = _Layer(
        partial(_along_a_row(products.conv_transpose2d), **settings), (in_channels, out_channels, kernel_size)
    )
    layer.bias = Tensor(np.zeros(out_channels))
    return layer


class ZCA(Module):
    def __init__(self, shape: Shape) -> None:
        self.mean, self.matrix = np.zeros(math.prod(shape)), np.eye(math.prod(shape))

    def forward(self, x: Tensor) -> Tensor:
        return apply(partial(norm.whiten, mean=self.mean, matrix=self.matrix), x)


class Sequential(Module):
    def __init__(self, *layers: Module) -> None:
        self.layers = layers
        for index, layer in enumerate(layers):
            setattr(self, str(index), layer)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x


class MLPConv(Sequential):
    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int],
        kernel_size: Size,
        batch_norm: bool = False,
        **options: Any,
    ) -> None:
        layers: list[Module] = []
        for width in widths:
            # Batch norm would subtract a bias again.
            layers.append(Conv2d(in_channels, width, kernel_size, bias=not batch_norm, **options))
            layers += [BatchNorm2d(width), ReLU()] if batch_norm else [ReLU()]
            in_channels, kernel_size, options = width, 1, {}
        super().__init__(*layers)
