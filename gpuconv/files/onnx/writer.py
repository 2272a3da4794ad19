"""Any model as an ONNX file that takes and gives what `predict` does. See docs/inference.md."""

import math
from pathlib import Path

from onnx import GraphProto, TensorProto, ValueInfoProto, helper

from gpuconv.atomic import replacing
from gpuconv.errors import Error
from gpuconv.files.native import finite_weights
from gpuconv.files.onnx.metadata import write_metadata
from gpuconv.files.onnx.writer_graph import GraphWriter
from gpuconv.files.onnx.writer_primitives import OPSET, write_value
from gpuconv.images.preparing import size_example
from gpuconv.nn import Module
from gpuconv.nn.tracing import Bound, bind_any_batch
from gpuconv.primitives.base import Value, ancestors, plain_order
from gpuconv.primitives.sizes import holds_samples, shape_text
from gpuconv.program.layout import Layout
from gpuconv.program.vectorising import Vectoriser

_IR_VERSION = 9
_MOST_BYTES = 2_000_000_000


def write(model: Module, path: Path) -> None:
    if not model.input_shapes:
        raise Error(
            "ONNX needs the size of the model's input. "
            f"Run the model once, set model.input_shapes, or give one such as {size_example(model)}."
        )
    if 4 * sum(math.prod(parameter.shape) for parameter in model.parameters()) > _MOST_BYTES:
        raise Error("its weights are above the 2 GB that one ONNX file holds. Save it as .safetensors.")
    finite_weights(model)
    exported = helper.make_model(
        _graph(bind_any_batch(model)),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="gpuconv",
    )
    write_metadata(exported, model)
    with replacing(path) as file:
        file.write(exported.SerializeToString())


def _graph(bound: Bound) -> GraphProto:
    (program, tape), vectorised, layout = bound, Vectoriser(), Layout(channels_first=True)
    op = GraphWriter(tape.parameter_names)
    placed = [layout.place(vectorised(tape.value(number))).stored for number in range(len(tape.values))]
    inputs = placed[: program.input_count]
    outputs = [layout.arranged(vectorised(x), plain_order(x)) for x in bound.outputs]
    ports = [_port(op.unique("input"), x) for x in inputs], [_port(op.unique("output"), x) for x in outputs]
    op.names |= {x: port.name for x, port in zip(inputs, ports[0], strict=True)}

    needed = {x for x in ancestors(outputs) if x.inputs and not x.is_known}
    for op.scope, value in zip([*tape.scopes, *["output"] * len(outputs)], [*placed, *outputs], strict=True):
        _write_with_inputs(op, value, needed)
    for port, x in zip(ports[1], outputs, strict=True):
        op.Identity(x, output=port.name)
    return helper.make_graph(op.nodes, "model", *ports, op.initialisers)


def _write_with_inputs(op: GraphWriter, value: Value, needed: set[Value]) -> None:
    if value in needed and value not in op.names:
        for x in value.inputs:
            _write_with_inputs(op, x, needed)
        op.names[value] = write_value(op, value)


def _port(name: str, x: Value) -> ValueInfoProto:
    sizes = [
        shape_text([size])[1:-1].replace("N", "batch") if holds_samples(size) else size for size in x.shape
    ]
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes)
