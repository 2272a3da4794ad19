"""Convolution, pooling and normalisation: the operators that take (N, C, ...)."""

from collections.abc import Callable
from typing import Any

from gpuconv import nn
from gpuconv.errors import Error
from gpuconv.files.onnx.builder import Builder
from gpuconv.files.onnx.node import FLAG, Node, converts
from gpuconv.nn import Traced
from gpuconv.nn.normalization import LEAST_TUNING_MOMENTUM
from gpuconv.nn.traced import record
from gpuconv.primitives.reductions import Reduce
from gpuconv.primitives.windows import Pool, halves

_WINDOW = "kernel_shape strides pads dilations"
_AUTO_PADS = ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")


def _window(node: Node, axes: int) -> dict[str, Any]:
    rule, pads = node.get("auto_pad") or "NOTSET", node.get("pads") or [0] * 2 * axes
    window = {"stride": node.get("strides") or [1] * axes, "dilation": node.get("dilations") or [1] * axes}
    if {len(window["stride"]), len(window["dilation"]), len(pads) / 2} != {axes}:
        raise Error(f"its strides, dilations or pads do not suit a window of {axes} axes")
    if rule != "NOTSET" and any(pads):
        raise Error(f"it has both pads and auto_pad={rule!r}")
    return {**window, "padding": rule.lower() if rule.startswith("SAME") else pads}


@converts(
    "Conv ConvTranspose", f"{_WINDOW} group output_padding output_shape", role="maps", auto_pad=_AUTO_PADS
)
def _convolution(builder: Builder, node: Node) -> Traced:
    x, weight, bias = builder.tensor(node.input(0)), node.array(1, "the weight"), node.array(2, "the bias")
    assert weight is not None
    kernel = list(weight.shape[2:])
    if len(kernel) not in {1, 2} or kernel != node.get("kernel_shape", kernel):
        raise Error(
            f"its weight of shape {weight.shape} is not for 1 or 2 axes, or does not suit its kernel_shape"
        )
    options: dict[str, Any] = _window(node, len(kernel)) | {
        "kernel_size": kernel,
        "groups": node.get("group"),
        "bias": bias is not None,
    }
    whole, grouped = weight.shape[0], weight.shape[1] * node.get("group")
    if node.kind == "ConvTranspose":
        options["output_padding"] = node.get("output_padding") or [0] * len(kernel)
        if node.get("output_shape"):
            options |= _padding_for_output(builder, node, options)
    if (sides := options["padding"])[: len(kernel)] == sides[len(kernel) :]:
        options["padding"] = sides[: len(kernel)]
    channels = (grouped, whole) if node.kind == "Conv" else (whole, grouped)
    layer: nn.Module = getattr(nn, f"{node.kind}{len(kernel)}d")(*channels, **options)
    return builder.layer(layer, x, (node.proto.input[1],), weight=weight, bias=bias)


def _padding_for_output(builder: Builder, node: Node, options: dict[str, Any]) -> dict[str, Any]:
    if (value := builder.peek(node.operands[0])) is None:
        raise Error("output_shape needs an input of fixed size. Export it with pads")
    olds = value.shape[2:]
    sides, extras = [], []
    for i, (extra, new) in enumerate(
        zip(options["output_padding"], node.get("output_shape")[-len(olds) :], strict=True)
    ):
        span = (options["kernel_size"][i] - 1) * options["dilation"][i] + 1
        spare = (olds[i] - 1) * options["stride"][i] + span + extra - new
        sides.append(
            halves(max(spare, 0), "same_upper" if node.get("auto_pad") == "SAME_UPPER" else "same_lower")
        )
        extras.append(extra - min(spare, 0))
    return {"padding": [side[end] for end in (0, 1) for side in sides], "output_padding": extras}


def _norm_by(node: Node, x: Traced, total: Callable[[Traced], Traced]) -> Traced:
    if (degree := node.get("p")) < 1:
        raise Error(f"p={degree} is not supported")
    magnitude: Traced = x if degree % 2 == 0 else x.abs()
    return total(magnitude.pow(degree)).pow(1 / degree)


@converts(
    "MaxPool AveragePool LpPool",
    f"{_WINDOW} p storage_order",  # The order is that of MaxPool's indices, which are refused.
    role="maps",
    auto_pad=_AUTO_PADS,
    ceil_mode=FLAG,
    count_include_pad=FLAG,
)
def _pool(builder: Builder, node: Node) -> Traced:
    if node.get("ceil_mode") and node.get("count_include_pad") and max(node.get("dilations") or [1]) > 1:
        raise Error(
            "with dilations, ceil_mode and count_include_pad, ONNX's tests count the overhang "
            "and ONNX Runtime does not. Turn one of them off"
        )

    def pooled(maps: Traced) -> Traced:
        return record(
            Pool,
            maps,
            mode={"MaxPool": "max", "AveragePool": "average", "LpPool": "sum"}[node.kind],
            kernel=node.get("kernel_shape"),
            ceil_mode=bool(node.get("ceil_mode")),
            count_include_pad=bool(node.get("count_include_pad")),
            **_window(node, len(node.get("kernel_shape"))),
        )

    x = builder.tensor(node.input(0))
    return _norm_by(node, x, pooled) if node.kind == "LpPool" else pooled(x)


@converts("GlobalAveragePool GlobalMaxPool GlobalLpPool", "p", role="maps")
def _global_pool(builder: Builder, node: Node) -> Traced:
    def pooled(maps: Traced) -> Traced:
        operation = {"GlobalAveragePool": "mean", "GlobalMaxPool": "max"}.get(node.kind, "sum")
        return record(Reduce, maps, operation=operation, axes="spatial", keepdim=True)

    x = builder.tensor(node.input(0))
    return _norm_by(node, x, pooled) if node.kind == "GlobalLpPool" else pooled(x)


def _statistics(node: Node, names: str) -> dict[str, Any]:
    arrays = {name: node.array(index, f"the {name}") for index, name in enumerate(names.split(), 1)}
    if arrays["weight"] is None or arrays["weight"].ndim != 1:
        raise Error("it needs one scale for each channel")
    return arrays


# Files with spatial=0 mostly hold one value for each channel all the same. Any others are refused.
@converts("BatchNormalization", "epsilon momentum", role="maps", spatial=FLAG, training_mode=(0,))
def _batch_norm(builder: Builder, node: Node) -> Traced:
    if any(node.proto.output[1:]):
        raise Error("it is in training mode. Export the model in evaluation mode")
    arrays = _statistics(node, "weight bias running_mean running_var")
    momentum = max(1 - node.get("momentum"), LEAST_TUNING_MOMENTUM)
    layer = nn.BatchNorm2d(len(arrays["weight"]), node.get("epsilon") or 1e-30, momentum)
    return builder.layer(layer, builder.tensor(node.input(0)), **arrays)


@converts("InstanceNormalization", "epsilon", role="maps")
def _instance_norm(builder: Builder, node: Node) -> Traced:
    arrays = _statistics(node, "weight bias")
    layer = nn.InstanceNorm2d(len(arrays["weight"]), node.get("epsilon") or 1e-30, affine=True)
    return builder.layer(layer, builder.tensor(node.input(0)), **arrays)


@converts("LRN", "alpha beta bias", role="maps", size=range(1, 2**14, 2))
def _response_norm(builder: Builder, node: Node) -> Traced:
    layer = nn.LocalResponseNorm(*map(node.get, ("size", "alpha", "beta", "bias")))
    return builder.layer(layer, builder.tensor(node.input(0)))
