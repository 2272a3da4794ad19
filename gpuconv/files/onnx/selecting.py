"""The operators that cut, join, pad and resize tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuconv.errors import Error
from gpuconv.files.onnx.builder import Builder
from gpuconv.files.onnx.node import FLAG, Node, converts
from gpuconv.ops.interpolation import MODES, ONNX_COORDINATES, ROUNDINGS
from gpuconv.primitives import host, resizing, selecting
from gpuconv.primitives.sizes import holds_samples


@converts("Slice", "starts ends axes")
def _slice(builder: Builder, node: Node) -> Any:
    bounds = {
        name: node.sizes(index, given)
        for index, (name, given) in enumerate(
            [("starts", "starts"), ("stops", "ends"), ("axes", "axes"), ("steps", "steps")], 1
        )
    }
    return builder.compute(selecting.Slice, node.operands[0], keeps_first=True, **bounds)


@converts("Split", "axis split num_outputs")
def _split(builder: Builder, node: Node) -> list[Any]:
    count = len(node.proto.output)
    if node.get("num_outputs", count) != count:
        raise Error(f"its parts do not divide an axis among {count} outputs")
    settings = {"axis": node.get("axis"), "parts": count, "sizes": node.sizes(1, "split", ())}
    return [
        builder.compute(selecting.Split, node.operands[0], index=index, **settings) for index in range(count)
    ]


@converts("Concat", "axis")
def _concat(builder: Builder, node: Node) -> Any:
    return builder.compute(selecting.Concat, *node.operands, axis=node.get("axis"))


@converts("Gather", "axis")
def _take(builder: Builder, node: Node) -> Any:
    node.sizes(1, "indices")
    return builder.compute(selecting.Take, *node.operands, axis=node.get("axis"))


@converts("GatherElements", "axis", role="layer")
def _gather(builder: Builder, node: Node) -> Any:
    (x, places), axis = node.operands, node.get("axis")
    size = builder.compute(selecting.Take, builder.compute(host.Shape, x), np.asarray(axis), axis=0)
    from_the_end = builder.function("less", places, 0)
    counted = builder.function("where", from_the_end, builder.function("add", places, size), places)
    return builder.compute(selecting.Gather, x, counted, axis=axis)


@converts("Pad", "pads value", role="layer", mode=("constant", "reflect", "edge", "wrap"))
def _pad(builder: Builder, node: Node) -> Any:
    filler = np.asarray((node.numbers(2, "constant_value") or [node.get("value", 0.0)])[0], np.float32)
    settings = {
        "amounts": node.sizes(1, "pads"),
        "axes": node.numbers(3, "axes", "0:"),
        "mode": node.get("mode"),
    }
    return builder.compute(selecting.Pad, node.operands[0], filler, **settings)


@converts("Upsample", "scales", role="layer", mode=("nearest", "linear", "bilinear"))
@converts(
    "Resize",
    "axes cubic_coeff_a extrapolation_value",  # Only tf_crop_and_resize, which is refused, extrapolates.
    role="layer",
    mode=MODES,
    coordinate_transformation_mode=ONNX_COORDINATES,
    nearest_mode=ROUNDINGS,
    exclude_outside=FLAG,
    antialias=FLAG,
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def _resize(builder: Builder, node: Node) -> Any:
    x, is_old = node.operands[0], node.kind == "Upsample" or node.opset < 11
    scales, coordinates = (
        node.sizes(1 if is_old else 2, "scales", []),
        node.get("coordinate_transformation_mode", "asymmetric"),
    )
    if isinstance(scales, list):
        if is_old and node.get("mode") == "nearest" and min(scales, default=1) < 1 < max(scales):
            raise Error("before opset 11, it cannot both enlarge and shrink")
        if coordinates == "align_corners" and node.opset >= 19 and (value := builder.peek(x)):
            _check_corners(
                scales, [value.shape[axis] for axis in value.some_axes(tuple(node.get("axes", ())) or "0:")]
            )
    return builder.compute(
        resizing.Resize,
        x,
        axes=node.get("axes", "0:"),
        scales=scales,
        sizes=node.sizes(3, "sizes", []),
        mode=node.get("mode").removeprefix("bi"),
        coordinates=coordinates,
        rounding=node.get("nearest_mode", "by_direction"),
        cubic_a=node.get("cubic_coeff_a", -0.75),
        exclude_outside=bool(node.get("exclude_outside")),
        antialias=bool(node.get("antialias")),
        aspect=node.get("keep_aspect_ratio_policy", "stretch"),
        declared_batch=builder.declared_batch,
    )


def _check_corners(scales: Sequence[float], sizes: Sequence[int]) -> None:
    for scale, size in zip(scales, sizes, strict=False):
        if not holds_samples(size) and np.float32(scale * size) % 1:
            raise Error(
                "align_corners with a scale that gives a fractional size means one thing to ONNX's reference "
                "and another to ONNX Runtime. Give sizes instead"
            )
