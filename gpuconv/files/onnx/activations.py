"""The operators that keep their input's shape, and are not just a row of the table of functions."""

import math
from typing import Any

from gpuconv import nn
from gpuconv.errors import Error
from gpuconv.files.onnx.arithmetic import combined
from gpuconv.files.onnx.builder import Builder
from gpuconv.files.onnx.node import Node, converts
from gpuconv.nn import Traced
from gpuconv.ops.functions import LARGEST
from gpuconv.primitives.reductions import Softmax


@converts("Gelu", approximate=("none", "tanh"))
def _gelu(builder: Builder, node: Node) -> Any:
    return builder.function("gelu" if node.get("approximate") == "none" else "tanh_gelu", node.operands[0])


@converts("HardSigmoid", "alpha beta")
def _hard_sigmoid(builder: Builder, node: Node) -> Any:
    x, alpha, beta = node.operands[0], node.get("alpha"), node.get("beta")
    if math.isclose(alpha, 1 / 6, rel_tol=1e-7) and beta == 0.5:
        return builder.function("hardsigmoid", x)
    return builder.function("hardtanh", builder.tensor(x) * alpha + beta, 0, 1)


@converts("Swish", "alpha")
def _swish(builder: Builder, node: Node) -> Any:
    x, alpha = builder.tensor(node.input(0)), node.get("alpha")
    return builder.function("silu", x) if alpha == 1 else x * (x * alpha).sigmoid()


@converts("Clip", "min max")
def _clip(builder: Builder, node: Node) -> Any:
    x = node.operands[0]
    if not builder.is_tensor(x) or any(isinstance(bound, Traced) for bound in node.inputs[1:]):
        for index, (function, name) in enumerate([("maximum", "min"), ("minimum", "max")], 1):
            bound = node.get(name) if node.input(index) is None else node.input(index)
            x = x if bound is None else combined(builder, function, x, bound)
        return x
    low, high = node.number(1, "min", -LARGEST), node.number(2, "max", LARGEST)
    return builder.function("hardtanh", x, *(min(max(bound, -LARGEST), LARGEST) for bound in (low, high)))


@converts("Dropout", "ratio seed", role="layer")
def _dropout(builder: Builder, node: Node) -> Traced:
    """It drops units only while a Trainer fine-tunes the model, and then by gpuconv's seed."""
    is_training = node.number(2, "training_mode")
    ratio = 0.5 if isinstance(node.input(1), Traced) and not is_training else node.number(1, "ratio", 0.5)
    if is_training and ratio:
        raise Error("it is in training mode. Export the model in evaluation mode")
    return builder.layer(nn.Dropout(ratio), builder.tensor(node.input(0)))


@converts("Softmax LogSoftmax", "axis", role="layer")
def _softmax(builder: Builder, node: Node) -> Any:
    # Before opset 13, it spans all the axes from its own on.
    axes = f"{node.get('axis')}:" if node.opset < 13 else [node.get("axis")]
    return builder.compute(Softmax, node.operands[0], axes=axes, logarithm=node.kind == "LogSoftmax")
