"""Turning a graph's nodes into layers, and collecting everything that stands in the way."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from gpuconv.errors import Error
from gpuconv.files.building import Step, channels_first

# Importing these fills OPERATORS.
from gpuconv.files.onnx import activations, arithmetic, reshaping, selecting, sizes, windows  # noqa: F401
from gpuconv.files.onnx.builder import Builder
from gpuconv.files.onnx.node import OPERATORS, Node, Operand, text
from gpuconv.nn import Traced
from gpuconv.nn.parameter import unfilled
from gpuconv.text import printable

_NAMES_SHOWN = 20
# These do no arithmetic, so they may come between an input of whole numbers and its Cast.
_KEEP_INTEGERS = {"Identity", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Gather"}
_READ_SIZES = {"Shape", "Size"}


class Faults:
    """Each cause, with the nodes that have it."""

    def __init__(self) -> None:
        self._nodes: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, cause: str, node: Node) -> None:
        self._nodes[cause.rstrip(".")].append(node.name)

    def raise_any(self) -> None:
        lines = []
        for cause, names in self._nodes.items():
            more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
            shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
            lines.append(f"\n  {printable(cause)} ({'nodes' if names[1:] else 'node'} {shown}{more})")
        if lines:
            raise Error(
                f"it cannot be loaded:{''.join(lines)}\n"
                "Export it without these, or cut the graph before them with onnx.utils.extract_model."
            )


def translate(
    builder: Builder,
    nodes: Sequence[Node],
    given: Mapping[str, Operand],
    integers: Collection[str],
    outputs: Sequence[str],
) -> list[Traced]:
    """The outputs. `integers` names the inputs that the file declares as whole numbers."""
    values, whole, faults = dict(given), set(integers), Faults()
    used = {*outputs, *(name for node in nodes for name in node.proto.input)} - {""}
    arithmetic.convert_table()
    for node in nodes:
        causes = node.check(used)
        # A node that waits for a refused one is checked, but cannot be converted.
        if not causes and all(name in values for name in node.proto.input if name):
            try:
                node.take([values[name] if name else None for name in node.proto.input], builder.is_tensor)
                _follow_integers(node, whole)
                values |= zip(node.proto.output, _convert(builder, node), strict=False)
            except Error as error:
                causes = [f"{node.kind}: {error}"]
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                causes = [f"{node.kind}: its inputs and attributes do not fit together ({error})"]
            node.inputs = []
        for cause in causes:
            faults.add(cause, node)
    faults.raise_any()
    return [_output(builder, name, values.get(name), whole) for name in outputs]


def _follow_integers(node: Node, whole: set[str]) -> None:
    """On the device they are floats, which would not divide or wrap round as they should."""
    operands = node.proto.input[:1] if node.kind == "GatherElements" else node.proto.input
    if (
        node.kind == "Cast"
        and node.has_tensors
        and sizes.numpy_type(node.get("to")).startswith(("int", "uint"))
    ):
        whole.update(node.proto.output)
    elif node.kind not in {"Cast", *_READ_SIZES} and not whole.isdisjoint(operands):
        if node.kind not in _KEEP_INTEGERS:
            raise Error("it works on an input of whole numbers. Cast that to float first")
        whole.update(node.proto.output)


def _convert(builder: Builder, node: Node) -> list[Operand]:
    operator = OPERATORS[node.kind]
    if node.has_tensors and operator.role == "sizes":
        raise Error("it is supported only on constants and sizes, not on tensors")

    def results(*tensors: Traced) -> Any:
        return operator.convert(builder, node)

    has_weights = any(map(builder.comes_from_weights, node.operands))
    is_traced = any(isinstance(x, Traced) for x in node.inputs)
    is_layer = operator.role in {"layer", "maps"} or node.has_tensors or (has_weights and is_traced)
    if is_layer and node.kind not in _READ_SIZES:
        if operator.role == "maps":
            node.inputs[0] = channels_first(builder.tensor(node.inputs[0]))
        builder.step = Step(node.kind, results)
        with unfilled():
            found = builder.call(node.name, builder.step, *filter(builder.is_tensor, node.inputs))
        return found if operator.splits else [found]

    builder.step = None
    with builder.between_layers():
        found = results() if operator.splits else [results()]
    for x in found:
        if isinstance(x, Traced):
            builder.mark_size(x)
        elif has_weights and x.dtype.kind == "f":
            builder.mark_learned(x)
    return found


def _output(builder: Builder, name: str, x: Operand | None, whole: Collection[str]) -> Traced:
    known = None if x is None or builder.is_tensor(x) else builder.peek(x)
    if x is None or name in whole or (known and known.is_known and known.array.dtype.kind != "f"):
        raise Error(f"output {name!r} is not a tensor of floats. Export the model without it.")
    if isinstance(x, Traced):
        return x
    builder.step = Step("Constant", lambda: builder.tensor(x))
    output: Traced = builder.call(text(name), builder.step)
    return output
