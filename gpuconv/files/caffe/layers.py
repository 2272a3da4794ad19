"""Each of Caffe's computing layers as gpuconv's."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from gpuconv import nn
from gpuconv.arguments import Pair, pair
from gpuconv.errors import Error
from gpuconv.files import building
from gpuconv.files.building import Step, channels_first
from gpuconv.files.caffe import schema
from gpuconv.files.caffe.schema import Layer as Spec
from gpuconv.files.caffe.weights import Weights, shaped
from gpuconv.files.spelled_out import spatial_response_norm
from gpuconv.graph import Shape
from gpuconv.nn import Module, Parameter, Traced
from gpuconv.nn.traced import apply, record
from gpuconv.primitives.host import Sizes
from gpuconv.primitives.rearranging import PerChannel, Reshape
from gpuconv.primitives.reductions import Reduce
from gpuconv.primitives.selecting import Slice, Split
from gpuconv.primitives.sizes import BATCH, shape_text
from gpuconv.primitives.windows import Pool


class UnknownSizeError(Exception):
    """A layer cannot be made until the input's size is known."""


class Builder(building.Builder):
    def __init__(
        self, shapes: Sequence[Sizes], weights: Weights, batch: int | None, frozen: Collection[str]
    ) -> None:
        super().__init__(shapes)
        self.weights = weights
        self.batch = batch
        """The batch size that the file declares, which a Reshape may repeat."""
        self.frozen = frozen
        """The names of the BatchNorm layers that train on their stored statistics."""
        self.reads_size = False
        """Some layer was made for the input's height and width, so the net runs at no others."""

    def shape(self, x: Traced) -> Shape | None:
        return value.shape if (value := self.tape.peek(x)) else None

    def known(self, x: Traced) -> Shape:
        if (shape := self.shape(x)) is None:
            raise UnknownSizeError
        return shape

    def width(self, spec: Spec, x: Traced, count: int, parts: float = 1) -> int:
        """The size of x's axis 1. If that is unknown, the first of the layer's `count` arrays tells it."""
        if (shape := self.shape(x)) is not None:
            return shape[self.axis(x, 1)]
        if (arrays := self.weights.arrays(spec, count)) is None:
            raise UnknownSizeError
        return max(1, round(arrays[0].size / parts))

    def image(self, x: Traced) -> Traced:
        if (shape := self.shape(x)) and len(shape) != 4:
            raise Error(f"it takes images (N, C, H, W), but its bottom has {len(shape)} axes")
        return channels_first(x)

    def axis(self, x: Traced, axis: int) -> int:
        rank = len(self.known(x) if axis < 0 else self.shape(x) or range(axis + 1))
        if not -rank <= axis < rank or axis % rank == 0:
            raise Error(
                f"axis {axis} is not supported: it must be one of its bottom's {rank}, and not the batch"
            )
        return axis % rank

    def step(self, spec: Spec, compute: Callable[..., Traced], *inputs: Traced) -> Traced:
        output: Traced = self.call(spec.name, Step(spec.type, compute), *inputs)
        return output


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


def _product_slots(layer: Module, it: schema.Product) -> list[tuple[Module, str, schema.Filler]]:
    return [(layer, "weight", it.weight_filler), (layer, "bias", it.bias_filler)][: 1 + it.bias_term]


def convolution(net: Builder, spec: Spec, x: Traced) -> Any:
    it, x = spec.convolution_param, net.image(x)
    (kernel, stride, pad), outputs = _window(it), _outputs(it)
    channels = net.width(spec, x, 1 + it.bias_term, max(1, outputs * math.prod(kernel) / it.group))
    kind = nn.Conv2d if spec.type == "Convolution" else nn.ConvTranspose2d
    dilation = _pair("dilation", it.dilation, None, None, 1)
    layer = kind(
        channels, outputs, kernel, stride, pad, dilation=dilation, groups=it.group, bias=it.bias_term
    )
    net.weights.attach(spec, _product_slots(layer, it))
    return net.call(spec.name, layer, x)


def inner_product(net: Builder, spec: Spec, x: Traced) -> Any:
    it, shape = spec.inner_product_param, net.shape(x)
    net.reads_size |= shape is None or any(size != 1 for size in shape[2:])
    if shape is None or len(shape) > 2:
        x = net.call(f"{spec.name}/flatten", Step("Flatten", lambda x: x.flatten(1)), x)
    layer = nn.Linear(net.width(spec, x, 1 + it.bias_term, _outputs(it)), _outputs(it), it.bias_term)
    net.weights.attach(spec, _product_slots(layer, it), it.transpose)
    return net.call(spec.name, layer, x)


def pooling(net: Builder, spec: Spec, x: Traced) -> Traced:
    it, x = spec.pooling_param, net.image(x)
    if it.global_pooling:
        if it.kernel_size or it.kernel_h or it.kernel_w or any([*it.pad, it.pad_h, it.pad_w]):
            raise Error("global pooling takes no kernel size or pad")
        operation = "max" if it.pool == "MAX" else "mean"
        return net.step(spec, partial(record, Reduce, operation=operation, axes=(2, 3), keepdim=True), x)
    (kernel, stride, pad), rounds_up = _window(it), it.round_mode == "CEIL" and it.ceil_mode
    # Caffe drops such a window only where there is padding. Without any, it gives NaN or -3e38 there.
    for size, span, step in zip((net.shape(x) or ())[2:], kernel, stride, strict=False):
        if rounds_up and not any(pad) and math.ceil((size - span) / max(step, 1)) * step >= size:
            raise Error("its last window lies outside the image. Add round_mode: FLOOR.")
    window = {
        "kernel": pair("kernel_size", kernel),
        "stride": pair("stride", stride),
        "padding": pair("pad", pad, 0) * 2,
    }
    mode = "max" if it.pool == "MAX" else "average"
    return net.step(spec, partial(record, Pool, mode=mode, ceil_mode=rounds_up, dilation=(1, 1), **window), x)


def response_norm(net: Builder, spec: Spec, x: Traced) -> Any:
    it, x = spec.lrn_param, net.image(x)
    if it.local_size % 2 == 0:
        raise Error(f"local_size must be odd, not {it.local_size}")
    layer = nn.LocalResponseNorm(it.local_size, it.alpha, it.beta, it.k)
    if it.norm_region == "ACROSS_CHANNELS":
        return net.call(spec.name, layer, x)
    # Within a channel, Caffe adds 1 whatever k is.
    return net.step(spec, lambda x: spatial_response_norm(x, layer.size, layer.alpha, layer.beta, 1), x)


def batch_norm(net: Builder, spec: Spec, x: Traced) -> Any:
    it, arrays = spec.batch_norm_param, net.weights.arrays(spec, 3)
    channels, momentum = net.width(spec, x, 3), 1 - it.moving_average_fraction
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
    return net.call(spec.name, layer, channels_first(x))


def scale(net: Builder, spec: Spec, x: Traced, factors: Traced | None = None) -> Any:
    it = spec.scale_param
    if factors is not None:
        extra = len(net.known(x)) - len(net.known(factors))
        if it.axis % len(net.known(x)) or it.bias_term or extra < 0:
            raise Error("with two bottoms it needs axis: 0 and no bias_term")
        return net.step(spec, lambda x, factors: x * factors[(..., *[None] * extra)], x, factors)
    if it.num_axes == 0:
        shape: Shape = (1,)
    elif (net.axis(x, it.axis), it.num_axes) == (1, 1):
        x, shape = channels_first(x), (net.width(spec, x, 1 + it.bias_term),)
    else:
        sizes, net.reads_size = net.known(x)[it.axis :], True
        shape = tuple(size if i < it.num_axes or it.num_axes < 0 else 1 for i, size in enumerate(sizes))
    is_per_channel = it.num_axes != 0 and (net.axis(x, it.axis), it.num_axes) == (1, 1)
    gain, bias = (_Affine(function, shape, is_per_channel) for function in ("multiply", "add"))
    net.weights.attach(
        spec, [(gain, "weight", it.filler), (bias, "weight", it.bias_filler)][: 1 + it.bias_term]
    )
    y = net.call(spec.name, gain, x)
    return net.call(f"{spec.name}/bias", bias, y) if it.bias_term else y


class _Affine(Step):
    def __init__(self, function: str, shape: Shape, is_per_channel: bool) -> None:
        super().__init__("Scale" if function == "multiply" else "Bias", partial(apply, function))
        self.weight, self._is_per_channel = Parameter.filled(shape, np.zeros), is_per_channel

    def forward(self, *inputs: Any) -> Any:
        return super().forward(
            *inputs, record(PerChannel, self.weight, *inputs) if self._is_per_channel else self.weight
        )


def prelu(net: Builder, spec: Spec, x: Traced) -> Any:
    it = spec.prelu_param
    layer = nn.PReLU(1 if it.channel_shared else net.width(spec, x, 1))
    net.weights.attach(spec, [(layer, "weight", it.filler)])
    return net.call(spec.name, layer, channels_first(x))


def _pointwise(make: Callable[[Spec], Module]) -> Callable[[Builder, Spec, Traced], Any]:
    return lambda net, spec, x: net.call(spec.name, make(spec), x)


def _relu(spec: Spec) -> Module:
    return nn.LeakyReLU(slope) if (slope := spec.relu_param.negative_slope) else nn.ReLU()


def power(net: Builder, spec: Spec, x: Traced) -> Traced:
    it = spec.power_param
    return net.step(
        spec, lambda x: x * it.scale + it.shift if it.power == 1 else (x * it.scale + it.shift) ** it.power, x
    )


def softmax(net: Builder, spec: Spec, x: Traced) -> Traced:
    axis = net.axis(x, spec.softmax_param.axis)
    return net.step(spec, lambda x: x.softmax(axis), x)


def eltwise(net: Builder, spec: Spec, first: Traced, second: Traced, *others: Traced) -> Traced:
    it, values = spec.eltwise_param, [first, second, *others]
    if len(shapes := set(filter(None, map(net.shape, values)))) > 1:
        raise Error(f"its bottoms differ in shape: {' and '.join(map(shape_text, sorted(shapes)))}")
    if it.coeff and (it.operation != "SUM" or len(it.coeff) != len(values)):
        raise Error("coeff is for a sum, and takes one value for each bottom")

    def combined(*bottoms: Traced) -> Traced:
        terms = [
            x if factor == 1 else x * factor
            for x, factor in zip(bottoms, it.coeff or repeat(1), strict=False)
        ]
        return reduce(
            partial(apply, {"SUM": "add", "PROD": "multiply", "MAX": "maximum"}[it.operation]), terms
        )

    return net.step(spec, combined, *values)


def concat(net: Builder, spec: Spec, first: Traced, *others: Traced) -> Traced:
    it = spec.concat_param
    axis = net.axis(first, it.axis if it.concat_dim is None else it.concat_dim)
    return net.step(spec, lambda *bottoms: nn.concat(bottoms, axis), first, *others)


def slices(net: Builder, spec: Spec, x: Traced) -> list[Traced]:
    it, count = spec.slice_param, len(spec.top)
    axis = net.axis(x, it.axis if it.slice_dim is None else it.slice_dim)
    if it.slice_point:
        spans = pairwise([0, *it.slice_point, None])
        return [
            net.step(spec, partial(record, Slice, axes=[axis], starts=[a], stops=[b]), x) for a, b in spans
        ]
    net.reads_size |= axis > 1
    if count and (size := net.known(x)[axis]) % count:
        raise Error(f"a size of {size} does not divide among its {count} tops")
    return [
        net.step(spec, partial(record, Split, axis=axis, index=index, parts=count), x)
        for index in range(count)
    ]


def flatten(net: Builder, spec: Spec, x: Traced) -> Traced:
    it = spec.flatten_param
    first, last = net.axis(x, it.axis), -1 if it.end_axis == -1 else net.axis(x, it.end_axis)
    if first > last > 0:
        raise Error("its end_axis comes before its axis")
    return net.step(spec, lambda x: x.flatten(first, last), x)


def reshape(net: Builder, spec: Spec, x: Traced) -> Traced:
    it, old = spec.reshape_param, net.known(x)
    net.reads_size |= any(size != 1 for size in old[2:])
    start = it.axis if it.axis >= 0 else len(old) + it.axis + 1
    stop = len(old) if it.num_axes == -1 else start + it.num_axes
    if not 0 <= start <= stop <= len(old) or 0 in it.shape.dim[len(old) - start :]:
        raise Error(f"it names axes that its bottom, which has {len(old)}, lacks")
    new = [*old[:start], *(size or old[start + i] for i, size in enumerate(it.shape.dim)), *old[stop:]]
    if len(new) < 2 or new[0] not in {-1, BATCH, net.batch} or BATCH in new[1:]:
        raise Error("it changes the batch axis, which is not supported. Make its first dim 0.")
    return net.step(spec, partial(record, Reshape, shape=(0, *new[1:]), zero_copies=True), x)


BUILDERS: Mapping[str, Callable[..., Any]] = {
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
