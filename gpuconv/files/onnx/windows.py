"""Convolution, pooling and normalisation: the operators that take (N, C, ...)."""

from collections.abc import Callable
from typing import Any

from gpuconv import nn
from gpuconv.errors import Error
from gpuconv.files.layout import Value
from gpuconv.files.onnx.arithmetic import raised, reduced
from gpuconv.files.onnx.builder import Builder
from gpuconv.files.onnx.formulas import product
from gpuconv.files.onnx.node import FLAG, Node, converts
from gpuconv.files.onnx.parsing import Numbers
from gpuconv.files.onnx.reshaping import reshaped
from gpuconv.nn.activations import Function
from gpuconv.nn.layer import Layer
from gpuconv.nn.normalization import LEAST_TUNING_MOMENTUM
from gpuconv.nn.padding import halves
from gpuconv.nn.pooling import Pool2d

_WINDOW = "kernel_shape strides pads dilations"
_PLANE = slice(-2, None)
_AUTO_PADS = ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")


def _over_image(builder: Builder, x: Value, layer: Layer, channels: int | None) -> Value:
    """A signal (N, C, L) counts as an image of one row."""
    is_signal = x.rank == 3
    x = builder.channels_last(x)
    if is_signal:
        batch, depth, length = builder.sizes(x)
        x = builder.channels_last(reshaped(builder, x, [batch, depth, 1, length]))
    x = builder.add(layer, x, shape=(x.shape[0], channels, 1 if is_signal else None, None))
    return reshaped(builder, x, [*builder.sizes(x)[:2], builder.sizes(x)[3]]) if is_signal else x


def _pair(node: Node, attribute: str, x: Value, default: int, axes: slice = _PLANE) -> list[int]:
    """The attribute for some of x's spatial axes, as those of an image."""
    sizes = node.get(attribute) or [default] * (x.rank - 2)
    if len(sizes) != x.rank - 2:
        raise Error(f"{attribute}={sizes} does not suit a tensor of rank {x.rank}")
    return [default, *sizes[axes]][-2:]


def _window(node: Node, x: Value, axes: slice = _PLANE) -> dict[str, Any]:
    if x.rank not in {3, 4, 5 if node.kind.endswith("Pool") else 4}:
        raise Error(f"it takes (N, C, H, W) or (N, C, L), not a tensor of rank {x.rank}")
    rule, pads = node.get("auto_pad") or "NOTSET", node.get("pads") or [0] * (2 * x.rank - 4)
    if len(pads) != 2 * x.rank - 4:
        raise Error(f"pads={pads} does not suit a tensor of rank {x.rank}")
    if rule != "NOTSET" and any(pads):
        raise Error(f"it has both pads and auto_pad={rule!r}")
    before, after = ([0, *side[axes]][-2:] for side in (pads[: x.rank - 2], pads[x.rank - 2 :]))
    return {
        "stride": _pair(node, "strides", x, 1, axes),
        "dilation": _pair(node, "dilations", x, 1, axes),
        "padding": rule.lower() if rule.startswith("SAME") else before if before == after else before + after,
    }


@converts("Conv ConvTranspose", f"{_WINDOW} group output_padding output_shape", auto_pad=_AUTO_PADS)
def _convolution(builder: Builder, node: Node) -> Value:
    x, weight, bias = builder.value(node.input(0)), node.array(1, "the weight"), node.array(2, "the bias")
    assert weight is not None
    if weight.ndim != x.rank or list(weight.shape[2:]) != node.get("kernel_shape", list(weight.shape[2:])):
        raise Error(f"its weight of shape {weight.shape} does not suit its input or its kernel_shape")
    filters = weight if x.rank == 4 else weight[:, :, None]
    options: dict[str, Any] = _window(node, x) | {
        "kernel_size": filters.shape[2:],
        "groups": node.get("group"),
    }
    whole, grouped = weight.shape[0], weight.shape[1] * node.get("group")
    layer: nn.Conv2d | nn.ConvTranspose2d
    if node.kind == "Conv":
        layer = nn.Conv2d(grouped, whole, bias=bias is not None, **options)
    else:
        options["output_padding"] = _pair(node, "output_padding", x, 0)
        if node.get("output_shape"):
            options |= _padding_for_output(node, x, options)
        layer = nn.ConvTranspose2d(whole, grouped, bias=bias is not None, **options)
    _check_channels(x, layer.in_channels)
    builder.share_weight(builder.filled(layer, weight=filters, bias=bias), node.proto.input[1])
    return _over_image(builder, x, layer, layer.out_channels)


def _padding_for_output(node: Node, x: Value, options: dict[str, Any]) -> dict[str, Any]:
    if None in x.shape[2:]:
        raise Error("output_shape needs an input of fixed size. Export it with pads")
    olds, news = ([1, *sizes[2 - x.rank :]][-2:] for sizes in (x.shape, node.get("output_shape")))
    sides, extras = [], []
    for i, extra in enumerate(options["output_padding"]):
        span = (options["kernel_size"][i] - 1) * options["dilation"][i] + 1
        spare = (olds[i] - 1) * options["stride"][i] + span + extra - news[i]
        sides.append(
            halves(max(spare, 0), "same_upper" if node.get("auto_pad") == "SAME_UPPER" else "same_lower")
        )
        extras.append(extra - min(spare, 0))
    return {"padding": [side[end] for end in (0, 1) for side in sides], "output_padding": extras}


def _check_channels(x: Value, channels: int) -> None:
    if x.rank < 2 or x.shape[1] not in {channels, None}:
        raise Error(f"its weights take {channels} channels on axis 1, but its input has shape {x.shape}")


def _norm_by(builder: Builder, node: Node, x: Value, total: Callable[[Value], Value]) -> Value:
    if (degree := node.get("p")) < 1:
        raise Error(f"p={degree} is not supported")
    sizes = x if degree % 2 == 0 else builder.each(Function("Abs"), x)
    return raised(builder, total(raised(builder, sizes, degree)), 1 / degree)


@converts(
    "MaxPool AveragePool LpPool",
    f"{_WINDOW} p storage_order",  # The order is that of MaxPool's indices, which are refused.
    auto_pad=_AUTO_PADS,
    ceil_mode=FLAG,
    count_include_pad=FLAG,
)
def _pool(builder: Builder, node: Node) -> Value:
    x = builder.value(node.input(0))
    if node.get("ceil_mode") and node.get("count_include_pad") and max(node.get("dilations") or [1]) > 1:
        raise Error(
            "with dilations, ceil_mode and count_include_pad, ONNX's tests count the overhang "
            "and ONNX Runtime does not. Turn one of them off"
        )

    def over(maps: Value, axes: slice) -> Value:
        options = _window(node, x, axes)
        options["kernel_size"] = _pair(node, "kernel_shape", x, 1, axes)
        layer = Pool2d(
            {"MaxPool": "max", "AveragePool": "average", "LpPool": "sum"}[node.kind],
            ceil_mode=bool(node.get("ceil_mode")),
            count_include_pad=bool(node.get("count_include_pad")),
            **options,
        )
        return _over_image(builder, maps, layer, maps.shape[1])

    def pooled(maps: Value) -> Value:
        if x.rank != 5:
            return over(maps, _PLANE)
        # A volume is pooled plane by plane, and then along its depth.
        batch, channels, depth, *plane = builder.sizes(maps)
        maps = over(reshaped(builder, maps, [batch, product([channels, depth]), *plane]), _PLANE)
        plane = builder.sizes(maps)[2:]
        lines = reshaped(builder, maps, [batch, channels, depth, product(plane)]).transposed((0, 1, 3, 2))
        maps = over(lines, slice(1)).transposed((0, 1, 3, 2))
        return reshaped(builder, maps, [*builder.sizes(maps)[:3], *plane])

    return _norm_by(builder, node, x, pooled) if node.kind == "LpPool" else pooled(x)


@converts("GlobalAveragePool GlobalMaxPool GlobalLpPool", "p")
def _global_pool(builder: Builder, node: Node) -> Value:
    x = builder.value(node.input(0))
    if node.kind == "GlobalLpPool":
        return _norm_by(builder, node, x, lambda powers: reduced(builder, powers, "sum", range(2, x.rank)))
    return reduced(builder, x, "max" if node.kind == "GlobalMaxPool" else "mean", range(2, x.rank))


def _statistics(node: Node, x: Value, names: str) -> dict[str, Any]:
    arrays = {name: node.array(index, f"the {name}") for index, name in enumerate(names.split(), 1)}
    first: Numbers | None = arrays["weight"]
    if first is None or first.ndim != 1:
        raise Error("it needs one scale for each channel")
    _check_channels(x, len(first))
    return arrays


# Files with spatial=0 mostly hold one value for each channel all the same. Any others are refused.
@converts("BatchNormalization", "epsilon momentum", spatial=FLAG, training_mode=(0,))
def _batch_norm(builder: Builder, node: Node) -> Value:
    if any(node.proto.output[1:]):
        raise Error("it is in training mode. Export the model in evaluation mode")
    x = builder.value(node.input(0))
    arrays = _statistics(node, x, "weight bias running_mean running_var")
    momentum = max(1 - node.get("momentum"), LEAST_TUNING_MOMENTUM)
    layer = nn.BatchNorm2d(len(arrays["weight"]), node.get("epsilon") or 1e-30, momentum)
    return builder.each(builder.filled(layer, **arrays), builder.channels_last(x))


@converts("InstanceNormalization", "epsilon")
def _instance_norm(builder: Builder, node: Node) -> Value:
    x = builder.value(node.input(0))
    arrays = _statistics(node, x, "weight bias")
    layer = nn.InstanceNorm2d(len(arrays["weight"]), node.get("epsilon") or 1e-30, affine=True)
    return builder.each(builder.filled(layer, **arrays), builder.channels_last(x))


@converts("LRN", "alpha beta bias", size=range(1, 2**14, 2))
def _response_norm(builder: Builder, node: Node) -> Value:
    layer = nn.LocalResponseNorm(*map(node.get, ("size", "alpha", "beta", "bias")))
    return builder.each(layer, builder.channels_last(builder.value(node.input(0))))
