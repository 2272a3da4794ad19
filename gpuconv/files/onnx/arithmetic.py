"""Elementwise arithmetic with broadcasting, reductions and matrix products."""

from functools import partial, reduce
from typing import Any

import numpy as np

from gpuconv import nn
from gpuconv.errors import Error
from gpuconv.files.onnx.builder import Builder
from gpuconv.files.onnx.node import FLAG, OPERATORS, Node, Operand, converts
from gpuconv.files.onnx.parsing import Numbers
from gpuconv.nn import Traced
from gpuconv.ops.functions import FUNCTIONS, Function
from gpuconv.primitives import norms, products, rearranging, reductions

_REDUCTIONS = {
    "ReduceMean": "mean",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "ReduceSum": "sum",
    "ReduceL2": "sum",
}


def convert_table() -> None:
    """Each row of the table of functions that names an operator converts it."""
    for function in FUNCTIONS.values():
        if function.onnx and function.onnx not in OPERATORS:
            converts(function.onnx, " ".join(function.operands))(partial(_row, function))


def _row(function: Function, builder: Builder, node: Node) -> Any:
    settings = [node.get(name) for name in function.operands if node.get(name) is not None]
    if len(node.operands) + len(settings) != len(function.operands):
        # Max and Min take any number of inputs.
        return reduce(partial(combined, builder, function.name), node.operands)
    return combined(builder, function.name, *node.operands, *settings)


def combined(builder: Builder, function: str, *operands: Any) -> Any:
    """The function, with the arrays among its operands as weights where they may be."""
    tensor = next(filter(builder.is_tensor, operands), None)
    if tensor is None or builder.step is None:
        return builder.function(function, *operands)

    def held(array: Numbers) -> Operand:
        value = builder.peek(tensor)
        has_one_channel = value is not None and value.rank > 0 and value.shape[value.channels] == 1
        # Lone numbers, and what is subtracted or divided by, are settings rather than weights.
        is_weight = array.size > 1 or function == "prelu" or (array.ndim > 0 and has_one_channel)
        trainable = builder.is_learned(array) and function in {"add", "multiply", "prelu"} and is_weight
        is_kept = trainable or (array.size > 1 and array.dtype.kind == "f" and np.isfinite(array).all())
        return builder.parameter(array, trainable) if is_kept else array.view()

    return builder.function(function, *(held(x) if isinstance(x, np.ndarray) else x for x in operands))


@converts("Sum Mean")
def _sum(builder: Builder, node: Node) -> Any:
    total = reduce(partial(combined, builder, "add"), node.operands)
    return builder.function("multiply", total, 1 / len(node.operands)) if node.kind == "Mean" else total


@converts("Mod", fmod=FLAG)
def _remainder(builder: Builder, node: Node) -> Any:
    return combined(builder, "fmod" if node.get("fmod") else "remainder", *node.operands)


@converts("Pow")
def _power(builder: Builder, node: Node) -> Any:
    base, exponent = node.operands
    if builder.is_tensor(base) and isinstance(exponent, np.ndarray) and exponent.shape == ():
        return builder.tensor(base) ** exponent.item()
    return combined(builder, "pow", base, exponent)


@converts(" ".join(_REDUCTIONS), "axes", keepdims=FLAG, noop_with_empty_axes=FLAG)
def _reduction(builder: Builder, node: Node) -> Any:
    x, is_norm = node.operands[0], node.kind == "ReduceL2"
    axes = node.numbers(1, "axes") or ([] if node.get("noop_with_empty_axes") else "0:")
    settings = {"operation": _REDUCTIONS[node.kind], "axes": axes, "keepdim": bool(node.get("keepdims"))}
    total = builder.compute(reductions.Reduce, builder.function("square", x) if is_norm else x, **settings)
    return builder.function("sqrt", total) if is_norm else total


@converts("LayerNormalization", "axis epsilon", role="layer", stash_type=(1,))
def _layer_norm(builder: Builder, node: Node) -> Any:
    x = builder.compute(
        norms.Standardize, node.operands[0], axes=f"{node.get('axis')}:", eps=node.get("epsilon")
    )
    for function, operand in zip(("multiply", "add"), node.operands[1:], strict=False):
        x = combined(builder, function, x, operand)
    return x


def _dense(builder: Builder, x: Operand, weight: Numbers, bias: Numbers | None, *shares: object) -> Traced:
    """`weight` is (inputs, outputs)."""
    layer = nn.Linear(len(weight), weight.shape[1], bias is not None)
    return builder.layer(layer, builder.tensor(x), shares, weight=weight.T, bias=bias)


@converts("MatMul", role="layer")
def _matmul(builder: Builder, node: Node) -> Any:
    left, right = node.operands
    if isinstance(right, Traced) or right.ndim != 2:
        return builder.compute(products.Matmul, left, right)
    return _dense(builder, left, right, None, node.proto.input[1], 0, 1.0)


@converts("Gemm", "alpha beta", role="layer", transA=FLAG, transB=FLAG)
def _gemm(builder: Builder, node: Node) -> Any:
    for x, may_stack in zip(node.operands, (node.opset >= 29, False), strict=False):
        if (value := builder.peek(x)) and value.rank != 2 and not may_stack:
            raise Error(f"it takes matrices, not a tensor of rank {value.rank}")
    left, right = (
        (x.mT if isinstance(x, np.ndarray) else builder.compute(rearranging.Transpose, x, axes=(-2, -1)))
        if node.get(flag)
        else x
        for x, flag in zip(node.operands, ("transA", "transB"), strict=False)
    )
    alpha, beta, added = node.get("alpha"), node.get("beta"), node.input(2) if node.get("beta") else None
    if added is not None and beta != 1:
        added = added * beta if isinstance(added, Traced) else np.asarray(added * beta)
    if isinstance(right, Traced):
        x = builder.compute(products.Matmul, left, right)
        x = x if alpha == 1 else x * alpha
    else:
        bias = None
        if isinstance(added, np.ndarray) and added.shape in {right.shape[1:], (1, right.shape[1])}:
            bias, added = added.ravel(), None
        x = _dense(
            builder,
            left,
            right if alpha == 1 else right * alpha,
            bias,
            node.proto.input[1],
            node.get("transB"),
            alpha,
        )
    return x if added is None else combined(builder, "add", x, added)
