"""The operators that make constants, read sizes and change types."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from gpuconv.errors import Error
from gpuconv.files.onnx.builder import Builder
from gpuconv.files.onnx.node import FLAG, Node, Operand, converts
from gpuconv.files.onnx.parsing import FLOATS, INTEGERS, Numbers, type_name
from gpuconv.nn import Traced
from gpuconv.primitives import host, rearranging, reductions, selecting


@converts("Constant", "value value_float value_floats value_int value_ints")
def _constant(builder: Builder, node: Node) -> Numbers:
    [attribute] = node.proto.attribute
    value = node.get(attribute.name)
    if attribute.name == "value":
        return builder.arrays.read(value, builder.constants)
    return np.array(value, np.float32 if "float" in attribute.name else np.int64)


@converts("Identity")
def _identity(builder: Builder, node: Node) -> Operand:
    return node.operands[0]


@converts("Shape Size", "start end")
def _shape(builder: Builder, node: Node) -> Any:
    sizes = builder.compute(host.Shape, node.operands[0])
    if node.kind == "Size":
        return builder.compute(reductions.Reduce, sizes, operation="prod")
    if not node.get("start") and node.get("end") is None:
        return sizes
    return builder.compute(selecting.Slice, sizes, starts=[node.get("start")], stops=[node.get("end")])


def numpy_type(onnx_type: int) -> str:
    if onnx_type not in {*FLOATS, *INTEGERS, TensorProto.BOOL}:
        raise Error(f"casting to {type_name(onnx_type)} is not supported")
    is_rounded = onnx_type not in FLOATS or onnx_type == TensorProto.FLOAT16
    return str(helper.tensor_dtype_to_np_dtype(onnx_type).name) if is_rounded else "float32"


# The other attributes concern only 8-bit floats, which are refused.
@converts("Cast CastLike", "to saturate round_mode")
def _cast(builder: Builder, node: Node) -> Any:
    x, like = node.operands[0], node.input(1)
    if like is None:
        to = numpy_type(node.get("to"))
    elif isinstance(like, Traced):
        known = builder.peek(like)
        to = (
            "float32"
            if builder.is_tensor(like)
            else known.array.dtype.name
            if known and known.is_known
            else "int64"
        )
    else:
        to = like.dtype.name
    if not builder.is_tensor(x):
        return builder.compute(host.Cast, x, to=to)
    if to == "bool":
        return builder.function("logical_not", builder.function("logical_not", x))
    if not to.startswith("float") and to not in {"int32", "int64"}:
        raise Error(f"casting a tensor to {to} is not supported")
    return x if to.startswith("float") else builder.function("trunc", x)


@converts("ConstantOfShape", "value", role="sizes")
def _filled(builder: Builder, node: Node) -> Any:
    given = node.get("value")
    value = (
        np.zeros((), np.float32)
        if given is None
        else builder.arrays.read(given, builder.constants).reshape(())
    )
    return builder.compute(rearranging.Expand, value, shape=node.sizes(0, "the shape"))


@converts("Range", role="sizes", stash_type=(1,))
def _range(builder: Builder, node: Node) -> Any:
    return builder.compute(host.Range, *node.operands)


@converts("ReduceProd", "axes", role="sizes", keepdims=FLAG, noop_with_empty_axes=(0,))
def _product(builder: Builder, node: Node) -> Any:
    axes, keepdim = node.numbers(1, "axes") or "0:", bool(node.get("keepdims"))
    return builder.compute(reductions.Reduce, node.operands[0], operation="prod", axes=axes, keepdim=keepdim)
