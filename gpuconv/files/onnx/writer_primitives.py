"""ONNX for each primitive that can stand in a Value. Its axes are already in the order that ONNX wants."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from gpuconv.errors import Error
from gpuconv.files.onnx import writer_maps as maps
from gpuconv.files.onnx.writer_graph import GraphWriter
from gpuconv.ops.functions import FUNCTIONS
from gpuconv.primitives import (
    elementwise,
    norms,
    products,
    rearranging,
    reductions,
    resizing,
    selecting,
    windows,
)
from gpuconv.primitives.base import Primitive, Value
from gpuconv.primitives.sizes import holds_samples

OPSET = 19
"""The first in which AveragePool has dilation and Pad can wrap."""


def write_value(op: GraphWriter, value: Value) -> str:
    writer = next((WRITERS[kind] for kind in type(value.primitive).__mro__ if kind in WRITERS), None)
    if writer is None:
        raise Error(f"layer '{op.scope}' uses {value.primitive.name}, which has no form in ONNX")
    return writer(op, value.primitive, value, *value.inputs)


def _elementwise(op: GraphWriter, primitive: elementwise.Elementwise, value: Value, *inputs: Value) -> str:
    function = FUNCTIONS[primitive.function]
    # Some operand has the result's rank, so a lone number needs none.
    operands: list[Any] = [float(x.array.item()) if x.is_known and x.array.size == 1 else x for x in inputs]
    if function.export is not None:
        return str(function.export(op, *operands))
    if function.onnx == "PRelu" and inputs[0].shape != value.shape:
        operands[0] = op.Expand(inputs[0], op.shape(value.shape))
    formal = onnx.defs.get_schema(function.onnx, OPSET).attributes
    named = dict(zip(function.operands, operands, strict=True))
    attributes = {name: named.pop(name) for name in function.operands if name in formal}
    return op.add(function.onnx, *named.values(), **attributes)


def _reshape(op: GraphWriter, primitive: Primitive, value: Value, x: Value) -> str:
    return op.Reshape(x, np.array([-1 if holds_samples(size) else size for size in value.shape], np.int64))


def _slice(op: GraphWriter, primitive: selecting.Slice, value: Value, x: Value) -> str:
    kept = primitive.kept(value)
    # To ONNX, a stop of -1 is the last position rather than the one before the first.
    stop = kept.stop if kept.stop >= 0 else -x.shape[value.axes[0]] - 1
    return op.Slice(x, [kept.start], [stop], value.axes, [kept.step])


def _reduce(op: GraphWriter, primitive: reductions.Reduce, value: Value, x: Value) -> str:
    if primitive.operation == "mean" and x.rank == 4 and sorted(value.axes) == [2, 3]:
        return op.GlobalAveragePool(x)
    return op.add(f"Reduce{primitive.operation.title()}", x, sorted(value.axes))


def _linear(
    op: GraphWriter, primitive: Primitive, value: Value, x: Value, weight: Value, *bias: Value
) -> str:
    if x.rank == 2:
        return op.Gemm(x, weight, *bias, transB=1)
    product = op.MatMul(x, op.Transpose(weight, perm=(1, 0)))
    return op.Add(product, *bias) if bias else product


def _batch_norm(op: GraphWriter, primitive: norms.BatchNorm, value: Value, x: Value, *parts: Value) -> str:
    return op.BatchNormalization(
        x, *parts[2:], *parts[:2], epsilon=primitive.eps, momentum=1 - primitive.momentum
    )


def _layer_norm(op: GraphWriter, primitive: norms.Standardize, value: Value, x: Value) -> str:
    return op.LayerNormalization(x, np.ones(x.shape[-1]), axis=-1, epsilon=primitive.eps)


def _gather(op: GraphWriter, primitive: Primitive, value: Value, x: Value, places: Value) -> str:
    return op.GatherElements(x, op.Cast(places, to=onnx.TensorProto.INT64), axis=value.axes[0])


def _passed_on(op: GraphWriter, primitive: Primitive, value: Value, x: Value) -> str:
    return op.names.get(x) or op.Identity(x)


WRITERS: dict[type[Primitive], Callable[..., str]] = {
    elementwise.Detach: _passed_on,
    elementwise.Dropout: _passed_on,
    elementwise.Elementwise: _elementwise,
    norms.BatchNorm: _batch_norm,
    norms.LocalResponse: maps.response_norm,
    norms.Standardize: _layer_norm,
    products.Linear: _linear,
    products.Matmul: lambda op, _, value, *inputs: op.MatMul(*inputs),
    rearranging.Expand: lambda op, _, value, x: op.Expand(x, op.shape(value.shape)),
    rearranging.Permute: lambda op, _, value, x: op.Transpose(x, perm=value.axes),
    rearranging.Reshape: _reshape,
    reductions.Reduce: _reduce,
    reductions.Softmax: lambda op, softmax, value, x: op.add(
        "Log" * softmax.logarithm + "Softmax", x, axis=value.axes[0]
    ),
    resizing.Resize: maps.resize,
    selecting.BoundPad: maps.pad,
    selecting.Concat: lambda op, _, value, *inputs: op.Concat(*inputs, axis=value.axes[0]),
    selecting.Gather: _gather,
    selecting.Indices: _passed_on,
    selecting.Resampling: maps.gathered,
    selecting.Slice: _slice,
    windows.Conv: maps.convolution,
    windows.ConvTranspose: maps.transposed_convolution,
    windows.Maxout: maps.maxout,
    windows.Pool: maps.pool,
}
"""Each takes the GraphWriter, the primitive, its Value and that one's inputs."""
