"""Opening an ONNX file as a program. See docs/onnx.md."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from gpuconv.errors import Error
from gpuconv.files.onnx.builder import Builder
from gpuconv.files.onnx.metadata import read_metadata
from gpuconv.files.onnx.node import Node, Operand
from gpuconv.files.onnx.parsing import (
    FLOATS,
    INTEGERS,
    Arrays,
    Budget,
    in_running_order,
    opset_of,
    parse,
    type_name,
)
from gpuconv.files.onnx.translation import translate
from gpuconv.nn import Module
from gpuconv.nn.traced import record
from gpuconv.nn.tracing import mixes_samples
from gpuconv.primitives.host import Sizes
from gpuconv.primitives.rearranging import AllSamples, Channels, EachSample


# Constants overflow as they would on the device: a Clip's open end, for one, becomes infinity.
@np.errstate(all="ignore")
def read(path: Path) -> Module:
    file, arrays, budget = parse(path), Arrays(path), Budget()
    graph, opset = file.graph, opset_of(file)
    nodes = [Node(proto, opset) for proto in in_running_order(graph)]
    weights = {tensor.name: arrays.read(tensor, budget) for tensor in graph.initializer}
    inputs = [it for it in graph.input if it.name not in weights]
    shapes = [_declared_shape(it) for it in inputs]
    integers = [it.name for it in inputs if it.type.tensor_type.elem_type in INTEGERS]
    channels_first = bool(inputs) and _is_channels_first(inputs[0].name, shapes[0], nodes)

    def build(is_batched: bool, batch: int | None = None) -> Module:
        builder = Builder([shape[is_batched:] for shape in shapes], is_batched, batch, arrays)
        for array in (array for array in weights.values() if array.dtype.kind == "f"):
            builder.mark_learned(array)
        with builder.tape.active():
            values = list(builder.inputs)
            if channels_first:
                values[0] = record(Channels, values[0], axis=1, is_hint=True)
            values = [record(EachSample, x) for x in values] if batch == 1 else values
            given: dict[str, Operand] = {
                **weights,
                **{port.name: x for port, x in zip(inputs, values, strict=True)},
            }
            outputs = translate(builder, nodes, given, integers, [port.name for port in graph.output])
            outputs = [record(AllSamples, y, builder.inputs[0]) for y in outputs] if batch == 1 else outputs
            return builder.finish(outputs, channels_first=channels_first)

    model = None
    if min(map(len, shapes), default=0) > 1 and len(batches := {shape[0] for shape in shapes}) == 1:
        model = build(True, *batches)
    # A graph of fixed sizes that turns out to mix its samples is for just the arrays that it declares.
    if model is None or (shapes[0][0] and model.input_shapes and mixes_samples(model, model.input_shapes)):
        model = build(is_batched=False)
    for output in graph.output:
        if output.type.tensor_type.elem_type not in {*FLOATS, onnx.TensorProto.UNDEFINED}:
            raise Error(f"output {output.name!r} is not a tensor of floats. Export the model without it.")
    read_metadata(file, model)
    return model


def _declared_shape(declared: onnx.ValueInfoProto) -> Sizes:
    tensor = declared.type.tensor_type
    if tensor.elem_type not in {*FLOATS, *INTEGERS}:
        what = type_name(tensor.elem_type) if declared.type.HasField("tensor_type") else "not a tensor"
        raise Error(f"input {declared.name!r} is {what}, which is not supported. Export it as float32.")
    if not tensor.HasField("shape"):
        raise Error(
            f"input {declared.name!r} has no declared rank. Give it a shape, in which sizes may be names."
        )
    if any(size.HasField("dim_value") and size.dim_value == 0 for size in tensor.shape.dim[1:]):
        raise Error(f"input {declared.name!r} is empty, which is not supported")
    return tuple(size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim)


def _is_channels_first(name: str, shape: Sizes, nodes: Sequence[Node]) -> bool:
    """By what the graph does to its input or, failing that, by which axis is the shorter."""
    if len(shape) != 4:
        return False
    names = {name}
    for node in nodes:
        if names.isdisjoint(node.proto.input):
            continue
        if node.kind == "Transpose" and [list(it.ints) for it in node.proto.attribute] == [[0, 3, 1, 2]]:
            return False
        if node.kind in {"Conv", "BatchNormalization", "MaxPool", "AveragePool"}:
            return True
        if node.kind in {"Add", "Sub", "Mul", "Div", "Cast", "Identity", "Pad"}:
            names.update(node.proto.output)
    return shape[3] is None or (shape[1] is not None and shape[1] <= shape[3])
