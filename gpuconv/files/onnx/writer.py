"""Any model as an ONNX file that takes and gives what `predict` does. See docs/inference.md."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from onnx import GraphProto, TensorProto, ValueInfoProto, helper

from gpuconv.atomic import replacing
from gpuconv.errors import Error
from gpuconv.files.native import finite_weights
from gpuconv.files.onnx.metadata import write_metadata
from gpuconv.files.onnx.writer_graph import Call, GraphWriter, Value
from gpuconv.files.onnx.writer_layers import WRITERS
from gpuconv.files.wired import Wired
from gpuconv.graph import Node
from gpuconv.images.preparing import size_example
from gpuconv.nn import Module, Traced
from gpuconv.nn.tracing import Trace, tensor_of, trace_sample

OPSET = 19
"""The first in which AveragePool has dilation and Pad can wrap."""

_IR_VERSION = 9
_MOST_BYTES = 2_000_000_000


def write(model: Module, path: Path) -> None:
    if not model.input_shapes:
        raise Error(
            "ONNX needs the size of the model's input. "
            f"Run the model once, set model.input_shapes, or give one such as {size_example(model)}."
        )
    if 4 * sum(math.prod(it.shape) for it in {it for _, it in model.named_parameters()}) > _MOST_BYTES:
        raise Error("its weights are above the 2 GB that one ONNX file holds. Save it as .safetensors.")
    finite_weights(model)
    trace = trace_sample(model)
    exported = helper.make_model(
        _graph(trace, is_batched=not (isinstance(model, Wired) and model.connections.runs_whole)),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="gpuconv",
    )
    write_metadata(exported, model)
    with replacing(path) as file:
        file.write(exported.SerializeToString())


def _graph(trace: Trace, is_batched: bool) -> GraphProto:
    """A model that is not batched has all of each array as its one sample."""
    graph = GraphWriter()
    inputs = _ports(graph, "input", trace.inputs, is_batched)
    outputs = _ports(graph, "output", trace.outputs, is_batched)
    values: dict[int, Value] = {}
    for port, x in zip(inputs, trace.inputs, strict=True):
        value = Value(port.name, tuple(range(len(tensor_of(x).shape))))
        values[id(x)] = value if is_batched else graph.add("Unsqueeze", value, [0])
    graph.inputs = list(values.values())

    nodes: defaultdict[str, list[Node]] = defaultdict(list)
    for node in trace.graph.nodes:
        nodes[node.layer].append(node)
    for name, layer, operands, output in trace.calls:
        graph.call = Call(name, [tensor_of(x).shape for x in operands], tensor_of(output).shape, nodes[name])
        values[id(output)] = WRITERS[layer.kind](graph, layer, *(values[id(x)] for x in operands))

    for port, x in zip(outputs, trace.outputs, strict=True):
        value = graph.plain(values[id(x)])
        graph.add("Identity", value if is_batched else graph.add("Squeeze", value, [0]), output=port.name)
    return helper.make_graph(graph.nodes, "model", inputs, outputs, graph.arrays)


def _ports(graph: GraphWriter, name: str, values: Sequence[Traced], is_batched: bool) -> list[ValueInfoProto]:
    batch = ["batch"] if is_batched else []
    return [
        helper.make_tensor_value_info(
            graph.unique(name), TensorProto.FLOAT, [*batch, *tensor_of(x).shape[1:]]
        )
        for x in values
    ]
