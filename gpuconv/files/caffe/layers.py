"""Each of Caffe's computing layers as gpuconv's."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np

from gpuconv import nn
from gpuconv.arguments import Pair
from gpuconv.errors import Error
from gpuconv.files.caffe import schema
from gpuconv.files.caffe.schema import Layer as Spec
from gpuconv.files.caffe.weights import Weights, shaped
from gpuconv.files.layout import Value, Wiring
from gpuconv.files.wired import Sizes
from gpuconv.nn import merging
from gpuconv.nn.constants import WithConstant
from gpuconv.nn.layer import Layer
from gpuconv.nn.normalization import SpatialResponseNorm
from gpuconv.nn.pooling import Pool2d
from gpuconv.nn.rearranging import Reshape, Slice
from gpuconv.nn.reductions import Reduce


class UnknownSizeError(Exception):
    """A layer cannot be made until the input's size is known."""


class Builder:
    def __init__(self, wiring: Wiring, weights: Weights, batch: int | None, frozen: Collection[str]) -> None:
        self.wiring = wiring
        self.weights = weights
        self.batch = batch
        """The batch size that the file declares, which a Reshape may repeat."""
        self.frozen = frozen
        """The names of the BatchNorm layers that train on their stored statistics."""
        self.reads_size = False
        """Some layer was made for the input's height and width, so the net runs at no others."""

    def known(self, sizes: Sizes) -> tuple[int, ...]:
        if None in sizes:
            raise UnknownSizeError
        return tuple(size or 0 for size in sizes)

    def width(self, spec: Spec, size: int | None, count: int, parts: float = 1) -> int:
        """A layer's input `size`. Where that is not known, the first of its `count` arrays tells it."""
        if size is not None:
            return size
        if (arrays := self.weights.arrays(spec, count)) is None:
            raise UnknownSizeError
        return max(1, round(arrays[0].size / parts))

    def image(self, x: Value) -> Value:
        if x.rank != 4:
            raise Error(f"it takes images (N, C, H, W), but its bottom has {x.rank} axes")
        return self.wiring.channels_last(x)

    def reshaped(self, name: str, x: Value, sample: Sequence[int]) -> Value:
        axes = tuple(range(1 + len(sample)))
        return self.wiring.apply(name, Reshape(sample), self.wiring.as_declared(x), axes=axes)


def _axis(x: Value, axis: int) -> int:
    if not -x.rank <= axis < x.rank or axis % x.rank == 0:
        raise Error(
            f"axis {axis} is not supported: it must be one of its bottom's {x.rank}, and not the batch"
        )
    return axis % x.rank


def _pair(name: str, both: list[int], down: int | None, across: int | None, default: int | None) -> Pair:
    if both and (down, across) != (None, None):
        raise Error(f"its {name} is given both for all axes and for one")
    height, width = (both[0], both[-1]) if both else (down or default, across or default)
    if height is None or width is None:
        raise Error(f"its {name} is missing")
    return height, width


def _window(it: schema.Windowed) -> tuple[Pair, Pair, Pair]:
    return (
        _pair("kernel size", it.kernel_size, it.kernel_h, it.kernel_w, None),
        _pair("stride", it.stride, it.stride_h, it.stride_w, 1),
        _pair("pad", it.pad, it.pad_h, it.pad_w, 0),
    )


def _outputs(it: schema.Product) -> int:
    if it.num_output is None:
        raise Error("its num_output is missing")
    return it.num_output


def _product_slots(layer: Layer, it: schema.Product) -> list[tuple[Layer, str, schema.Filler]]:
    return [(layer, "weight", it.weight_filler), (layer, "bias", it.bias_filler)][: 1 + it.bias_term]


def convolution(net: Builder, spec: Spec, x: Value) -> Value:
    it, x = spec.convolution_param, net.image(x)
    (kernel, stride, pad), outputs = _window(it), _outputs(it)
    channels = net.width(spec, x.shape[1], 1 + it.bias_term, max(1, outputs * math.prod(kernel) / it.group))
    kind = nn.Conv2d if spec.type == "Convolution" else nn.ConvTranspose2d
    dilation = _pair("dilation", it.dilation, None, None, 1)
    layer = kind(
        channels, outputs, kernel, stride, pad, dilation=dilation, groups=it.group, bias=it.bias_term
    )
    net.weights.attach(spec, _product_slots(layer, it))
    return net.wiring.apply(spec.name, layer, x, shape=(None, outputs, None, None))


def inner_product(net: Builder, spec: Spec, x: Value) -> Value:
    it = spec.inner_product_param
    net.reads_size |= any(size != 1 for size in x.shape[2:])
    x = x if x.rank == 2 else net.wiring.flattened(f"{spec.name}/flatten", x)
    layer = nn.Linear(net.width(spec, x.shape[1], 1 + it.bias_term, _outputs(it)), _outputs(it), it.bias_term)
    net.weights.attach(spec, _product_slots(layer, it), it.transpose)
    return net.wiring.apply(spec.name, layer, x, shape=(None, it.num_output))


def pooling(net: Builder, spec: Spec, x: Value) -> Value:
    it, x = spec.pooling_param, net.image(x)
    if it.global_pooling:
        if it.kernel_size or it.kernel_h or it.kernel_w or any([*it.pad, it.pad_h, it.pad_w]):
            raise Error("global pooling takes no kernel size or pad")
        reduce = Reduce("max" if it.pool == "MAX" else "mean", (1, 2))
        return net.wiring.apply(spec.name, reduce, x, shape=(*x.shape[:2], 1, 1))
    (kernel, stride, pad), rounds_up = _window(it), it.round_mode == "CEIL" and it.ceil_mode
    layer = Pool2d("max" if it.pool == "MAX" else "average", kernel, stride, pad, ceil_mode=rounds_up)
    # Caffe drops such a window only where there is padding. Without any, it gives NaN or -3e38 there.
    for size, span, step in zip(x.shape[2:], kernel, stride, strict=True):
        if rounds_up and not any(pad) and size and math.ceil((size - span) / step) * step >= size:
            raise Error("its last window lies outside the image. Add round_mode: FLOOR.")
    return net.wiring.apply(spec.name, layer, x, shape=(*x.shape[:2], None, None))


def response_norm(net: Builder, spec: Spec, x: Value) -> Value:
    it = spec.lrn_param
    if it.local_size % 2 == 0:
        raise Error(f"local_size must be odd, not {it.local_size}")
    # Within a channel, Caffe adds 1 whatever k is.
    kind, k = (
        (nn.LocalResponseNorm, it.k) if it.norm_region == "ACROSS_CHANNELS" else (SpatialResponseNorm, 1)
    )
    return net.wiring.apply(spec.name, kind(it.local_size, it.alpha, it.beta, k), net.image(x), shape=x.shape)


def batch_norm(net: Builder, spec: Spec, x: Value) -> Value:
    it, arrays = spec.batch_norm_param, net.weights.arrays(spec, 3)
    channels, momentum = net.width(spec, x.shape[_axis(x, 1)], 3), 1 - it.moving_average_fraction
    if arrays is None:
        mean, variance, total = None, None, 0.0
    else:
        # The file holds weighted sums, and the sum of their weights.
        share = 1 / total if (total := shaped(arrays[2], (1,)).item()) else 0
        mean, variance = (shaped(sums, (channels,)) * np.float64(share) for sums in arrays[:2])
    layer = nn.BatchNorm2d(channels, it.eps, momentum, affine=False, weight_total=total)
    if spec.name in net.frozen:
        layer.freeze()
    net.weights.set(layer.running_mean, lambda: np.zeros(channels) if mean is None else mean)
    net.weights.set(layer.running_var, lambda: np.ones(channels) if variance is None else variance)
    return net.wiring.apply(spec.name, layer, net.wiring.channels_last(x), shape=x.shape)


def scale(net: Builder, spec: Spec, x: Value, factors: Value | None = None) -> Value:
    it, wiring = spec.scale_param, net.wiring
    if factors is not None:
        if it.axis % x.rank or it.bias_term or factors.rank > x.rank:
            raise Error("with two bottoms it needs axis: 0 and no bias_term")
        if factors.rank < x.rank:
            sizes = (*net.known(factors.shape[1:]), *[1] * (x.rank - factors.rank))
            factors = net.reshaped(f"{spec.name}/reshape", factors, sizes)
        return wiring.apply(spec.name, merging.Multiply(), *wiring.aligned([x, factors]), shape=x.shape)
    if it.num_axes == 0:
        shape: tuple[int, ...] = (1,)
    elif (_axis(x, it.axis), it.num_axes) == (1, 1):
        x, shape = wiring.channels_last(x), (net.width(spec, x.shape[1], 1 + it.bias_term),)
    else:
        x, sizes, net.reads_size = wiring.as_declared(x), net.known(x.shape[it.axis :]), True
        shape = tuple(size if i < it.num_axes or it.num_axes < 0 else 1 for i, size in enumerate(sizes))
    gain, bias = WithConstant("Multiply", shape), WithConstant("Add", shape)
    net.weights.attach(
        spec, [(gain, "weight", it.filler), (bias, "weight", it.bias_filler)][: 1 + it.bias_term]
    )
    y = wiring.apply(spec.name, gain, x, shape=x.shape)
    return wiring.apply(f"{spec.name}/bias", bias, y, shape=x.shape) if it.bias_term else y


def prelu(net: Builder, spec: Spec, x: Value) -> Value:
    it = spec.prelu_param
    layer = nn.PReLU(1 if it.channel_shared else net.width(spec, x.shape[_axis(x, 1)], 1))
    net.weights.attach(spec, [(layer, "weight", it.filler)])
    return net.wiring.apply(spec.name, layer, net.wiring.channels_last(x), shape=x.shape)


def _pointwise(make: Callable[[Spec], Layer]) -> Callable[[Builder, Spec, Value], Value]:
    return lambda net, spec, x: net.wiring.apply(spec.name, make(spec), x, shape=x.shape)


def _relu(spec: Spec) -> Layer:
    return nn.LeakyReLU(slope) if (slope := spec.relu_param.negative_slope) else nn.ReLU()


def power(net: Builder, spec: Spec, x: Value) -> Value:
    it, raised = spec.power_param, WithConstant("Power", (1,))
    x = net.wiring.apply(f"{spec.name}/scale", merging.Scale(it.scale), x, shape=x.shape)
    if it.power == 1:
        return net.wiring.apply(spec.name, merging.Shift(it.shift), x, shape=x.shape)
    x = net.wiring.apply(f"{spec.name}/shift", merging.Shift(it.shift), x, shape=x.shape)
    raised.weight.trainable = False
    net.weights.set(raised.weight, lambda: [it.power])
    return net.wiring.apply(spec.name, raised, x, shape=x.shape)


def softmax(net: Builder, spec: Spec, x: Value) -> Value:
    place = x.place(_axis(x, spec.softmax_param.axis))
    return net.wiring.apply(spec.name, nn.Softmax(place - x.rank), x, shape=x.shape)


def _aligned(net: Builder, values: Sequence[Value]) -> list[Value]:
    if len({x.rank for x in values}) > 1:
        raise Error("its bottoms have different numbers of axes")
    return net.wiring.aligned(values)


def eltwise(net: Builder, spec: Spec, first: Value, second: Value, *others: Value) -> Value:
    it, values = spec.eltwise_param, _aligned(net, [first, second, *others])
    if len(shapes := {x.shape[1:] for x in values if None not in x.shape[1:]}) > 1:
        raise Error(f"its bottoms differ in shape: {' and '.join(map(str, sorted(shapes)))}")
    if it.coeff and (it.operation != "SUM" or len(it.coeff) != len(values)):
        raise Error("coeff is for a sum, and takes one value for each bottom")
    for index, factor in enumerate(it.coeff):
        if factor != 1:
            values[index] = net.wiring.apply(f"{spec.name}/coeff", merging.Scale(factor), values[index])
    kind = {"SUM": merging.Add, "PROD": merging.Multiply, "MAX": merging.Maximum}[it.operation]
    return net.wiring.apply(spec.name, kind(), *values, shape=first.shape)


def concat(net: Builder, spec: Spec, first: Value, *others: Value) -> Value:
    it, values = spec.concat_param, _aligned(net, [first, *others])
    axis = _axis(first, it.axis if it.concat_dim is None else it.concat_dim)
    return net.wiring.apply(spec.name, merging.Concat(values[0].place(axis)), *values)


def slices(net: Builder, spec: Spec, x: Value) -> list[Value]:
    it, count = spec.slice_param, len(spec.top)
    axis = _axis(x, it.axis if it.slice_dim is None else it.slice_dim)
    points = it.slice_point
    if not points and count:
        [size] = net.known(x.shape[axis : axis + 1])
        net.reads_size |= axis > 1
        if size % count:
            raise Error(f"a size of {size} does not divide among its {count} tops")
        points = list(range(size // count, size, size // count))
    spans = pairwise([0, *points, None])
    return [net.wiring.apply(spec.name, Slice(x.place(axis), start, stop), x) for start, stop in spans]


def flatten(net: Builder, spec: Spec, x: Value) -> Value:
    first, last = _axis(x, spec.flatten_param.axis), _axis(x, spec.flatten_param.end_axis)
    if first > last:
        raise Error("its end_axis comes before its axis")
    if (first, last) == (1, x.rank - 1):
        return net.wiring.flattened(spec.name, x)
    net.reads_size = True
    return net.reshaped(spec.name, x, (*net.known(x.shape[1:first]), -1, *net.known(x.shape[last + 1 :])))


def reshape(net: Builder, spec: Spec, x: Value) -> Value:
    it, old = spec.reshape_param, (-1, *net.known(x.shape[1:]))
    net.reads_size |= any(size != 1 for size in old[2:])
    start = it.axis if it.axis >= 0 else x.rank + it.axis + 1
    stop = x.rank if it.num_axes == -1 else start + it.num_axes
    if not 0 <= start <= stop <= x.rank or 0 in it.shape.dim[x.rank - start :]:
        raise Error(f"it names axes that its bottom, which has {x.rank}, lacks")
    new = [*old[:start], *(size or old[start + i] for i, size in enumerate(it.shape.dim)), *old[stop:]]
    if len(new) < 2 or new[0] not in {-1, net.batch}:
        raise Error("it changes the batch axis, which is not supported. Make its first dim 0.")
    return net.reshaped(spec.name, x, new[1:])


BUILDERS: Mapping[str, Callable[..., Value | list[Value]]] = {
    "BatchNorm": batch_norm,
    "Concat": concat,
    "Convolution": convolution,
    "Deconvolution": convolution,
    "Dropout": _pointwise(lambda spec: nn.Dropout(spec.dropout_param.dropout_ratio)),
    "Eltwise": eltwise,
    "Flatten": flatten,
    "InnerProduct": inner_product,
    "LRN": response_norm,
    "PReLU": prelu,
    "Pooling": pooling,
    "Power": power,
    "ReLU": _pointwise(_relu),
    "Reshape": reshape,
    "Scale": scale,
    "Sigmoid": _pointwise(lambda _: nn.Sigmoid()),
    "Slice": slices,
    "Softmax": softmax,
    "Split": lambda net, spec, x: [x] * len(spec.top),
    "TanH": _pointwise(lambda _: nn.Tanh()),
}
"""Each takes the Builder, the layer and its bottoms, and gives its tops."""
