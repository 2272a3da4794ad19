"""ONNX for the primitives that slide a window or resample. All padding is spelled out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from gpuconv.files.onnx.writer_graph import GraphWriter
from gpuconv.ops.interpolation import ONNX_COORDINATES
from gpuconv.ops.resample import Table
from gpuconv.ops.window import Axis
from gpuconv.primitives import norms, resizing, selecting, windows
from gpuconv.primitives.base import Value


def _attributes(slides: Sequence[Axis]) -> dict[str, Any]:
    return {
        "kernel_shape": [slide.kernel for slide in slides],
        "strides": [slide.stride for slide in slides],
        "pads": [*(slide.before for slide in slides), *(max(slide.after, 0) for slide in slides)],
        "dilations": [slide.dilation for slide in slides],
    }


def convolution(op: GraphWriter, conv: windows.Conv, value: Value, *inputs: Value) -> str:
    return op.Conv(*inputs, group=conv.groups, **_attributes(conv.slides(value)))


def transposed_convolution(op: GraphWriter, conv: windows.ConvTranspose, value: Value, *inputs: Value) -> str:
    slides = conv.slides(value)
    extra = [max(-slide.after, 0) for slide in slides]
    return op.ConvTranspose(*inputs, group=conv.groups, output_padding=extra, **_attributes(slides))


def maxout(op: GraphWriter, primitive: windows.Maxout, value: Value, x: Value) -> str:
    pieces = op.Reshape(x, [0, value.shape[1], primitive.pieces, *value.shape[2:]])
    return op.ReduceMax(pieces, [2], keepdims=0)


def pool(op: GraphWriter, primitive: windows.Pool, value: Value, x: Value) -> str:
    """Windows that overhang the edge get more padding there, in place of ceil_mode."""
    given, sizes = primitive.slides(value), x.shape[2:]
    slides = [
        replace(slide, after=max(slide.after, (count - 1) * slide.stride + slide.span - size - slide.before))
        for slide, size, count in zip(given, sizes, value.shape[2:], strict=True)
    ]
    source: Any = x
    # With dilation, padding can be wider than ONNX Runtime's pools take.
    if any(max(slide.before, slide.after) >= slide.kernel for slide in slides):
        filler = np.finfo(np.float32).min if primitive.mode == "max" else 0.0
        source = op.Pad(x, _attributes(slides)["pads"], filler, range(2, x.rank))
        slides = [replace(slide, before=0, after=0) for slide in slides]
    if primitive.mode == "max":
        return op.MaxPool(source, **_attributes(slides))

    def counts(with_padding: bool) -> Any:
        return reduce(np.multiply.outer, map(windows.counted_taps, given, sizes, [with_padding] * len(sizes)))

    divisors = 1 if primitive.mode == "sum" else counts(primitive.count_include_pad)
    if source is x and max(primitive.dilation) == 1 and np.all(divisors == counts(with_padding=False)):
        return op.AveragePool(x, count_include_pad=0, **_attributes(slides))
    means, factors = (
        op.AveragePool(source, count_include_pad=1, **_attributes(slides)),
        math.prod(primitive.kernel) / np.asarray(divisors),
    )
    return means if np.all(factors == 1) else op.Mul(means, factors)


def response_norm(op: GraphWriter, norm: norms.LocalResponse, value: Value, x: Value) -> str:
    if x.rank == 4 and norm.size % 2 and min(norm.alpha, norm.beta, norm.k) > 0:
        return op.LRN(x, size=norm.size, alpha=norm.alpha, beta=norm.beta, bias=norm.k)
    energy = _resampled(op, op.Mul(x, x), x.rank, 1, norm.neighbours(x.shape[1]))
    return op.Mul(x, op.Pow(op.Add(op.Mul(energy, norm.alpha), norm.k), -norm.beta))


def _resampled(op: GraphWriter, x: Any, rank: int, axis: int, table: Table) -> str:
    terms = [op.Gather(x, places, axis=axis) for places in table.places]
    if not np.all(table.weights == 1):
        columns = (weights.reshape(-1, *[1] * (rank - axis - 1)) for weights in table.weights)
        terms = [*map(op.Mul, terms, columns)]
    return op.Sum(*terms) if len(terms) > 1 else terms[0]


def gathered(op: GraphWriter, primitive: selecting.Resampling, value: Value, x: Any) -> str:
    """The primitive's own tables of places and weights, where no operator of ONNX does the same."""
    for axis, table in primitive.tables(value):
        x = _resampled(op, x, value.rank, axis, table)
    return str(x)


def pad(op: GraphWriter, primitive: selecting.BoundPad, value: Value, x: Value) -> str:
    sizes = [x.shape[axis] for axis in value.axes] * 2
    if primitive.mode != "constant" and not all(
        0 <= amount < size for amount, size in zip(primitive.amounts, sizes, strict=True)
    ):
        return gathered(op, primitive, value, x)
    return op.Pad(x, primitive.amounts, primitive.filler, value.axes, mode=primitive.mode)


def resize(op: GraphWriter, primitive: resizing.Resize, value: Value, x: Value) -> str:
    scales, coordinates = dict(zip(value.axes, primitive.scales, strict=True)), primitive.coordinates
    # At other ratios, PyTorch's rounding picks other pixels than ONNX's.
    if coordinates.startswith("pytorch_nearest") and not any(scale % 1 for scale in scales.values()):
        coordinates = "asymmetric"
    roundings = set(map(primitive.rounding_for, primitive.scales))
    is_plain = x.rank == 4 and scales.keys() <= {2, 3} and len(roundings) == 1
    if not is_plain or coordinates not in ONNX_COORDINATES or coordinates == "tf_half_pixel_for_nn":
        return gathered(op, primitive, value, x)
    follows_sizes = all(scale == value.shape[axis] / x.shape[axis] for axis, scale in scales.items())
    by_scales = [float(scales.get(axis, 1)) for axis in (2, 3)]
    if not follows_sizes and [
        int(np.float32(size) * np.float32(scale)) for size, scale in zip(x.shape[2:], by_scales, strict=True)
    ] != [*value.shape[2:]]:
        return gathered(op, primitive, value, x)
    return op.Resize(
        *(x, None, *([None, value.shape[2:]] if follows_sizes else [by_scales])),
        axes=[2, 3],
        mode=primitive.mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=roundings.pop(),
        cubic_coeff_a=primitive.cubic_a,
        exclude_outside=int(primitive.exclude_outside),
        antialias=int(primitive.antialias),
    )
