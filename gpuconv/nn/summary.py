"""Each layer's shape, parameters, arithmetic, receptive field and memory, for one sample."""

import io
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpuconv.arguments import Pair
from gpuconv.graph import Node, Shape
from gpuconv.nn.lowered import lower_sample
from gpuconv.nn.tree import ModuleTree
from gpuconv.ops.fields import Windowed, receptive_fields
from gpuconv.primitives.sizes import at_batch
from gpuconv.primitives.weights import Weights
from gpuconv.program.program import PARAMETER
from gpuconv.text import printable, write_table


@dataclass(frozen=True)
class LayerSummary:
    name: str
    kind: str
    shape: Shape
    parameters: int
    """Trainable values. Shared ones count where they are first used."""
    flops: int
    receptive_field: Pair | None
    memory_bytes: int
    dropped: Pair
    """The input's last rows and columns that no window reaches, because the size rounds down."""


@dataclass(frozen=True, repr=False)
class Summary:
    """A model's layers, for one sample. It prints as a table."""

    inputs: Sequence[Shape]
    layers: Sequence[LayerSummary]

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def flops(self) -> int:
        return sum(layer.flops for layer in self.layers)

    def __repr__(self) -> str:
        from rich.filesize import decimal

        rows = [
            (
                layer.name,
                layer.kind,
                _size(layer.shape),
                f"{layer.parameters:,}" if layer.parameters else "",
                f"{layer.flops / 1e6:,.2f}" if layer.flops else "",
                _size(layer.receptive_field) if layer.receptive_field else "all",
                decimal(layer.memory_bytes),
            )
            for layer in self.layers
        ]
        table = io.StringIO()
        write_table(table, ("layer", "kind", "output", "parameters", "MFLOP", "field", "memory"), rows, 2)
        totals = f"{self.parameters:,} parameters, {self.flops / 1e6:,.1f} MFLOP."
        drops = [
            printable(
                f"{layer.name} drops the last {layer.dropped[0]} row(s) and {layer.dropped[1]} column(s)."
            )
            for layer in self.layers
            if any(layer.dropped)
        ]
        return "\n".join([table.getvalue(), f"Input {', '.join(map(_size, self.inputs))}: {totals}", *drops])


def summarise(model: ModuleTree, shapes: Sequence[Shape]) -> Summary:
    lowered = lower_sample(model, shapes)
    program, tape = lowered.bound
    fields = receptive_fields(lowered.graph.nodes, lowered.images())
    nodes: defaultdict[str, list[Node]] = defaultdict(list)
    for node in lowered.graph.nodes:
        nodes[node.layer].append(node)

    counted: set[Weights] = set()
    rows = []
    for call in (call for call in lowered.bound.calls() if call.is_layer):
        used = (
            tape.value(x).source
            for x in range(call.start, call.stop)
            if program.instructions[x].primitive == PARAMETER
        )
        fresh = {weights for weights in used if isinstance(weights, Weights) and weights.trainable} - counted
        counted |= fresh
        output = lowered.lowering.feature(call.outputs[0])
        field = fields.get(output.tensor)
        rows.append(
            LayerSummary(
                call.name,
                call.kind,
                at_batch(output.shape, 1)[model.is_batched :],
                parameters=sum(math.prod(weights.shape) for weights in fresh),
                flops=sum(node.op.flops(node) for node in nodes[call.name]),
                receptive_field=field and (field[0].size, field[1].size),
                memory_bytes=output.tensor.nbytes,
                dropped=_dropped(nodes[call.name]),
            )
        )
    return Summary(list(shapes), rows)


def _size(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _dropped(nodes: Sequence[Node]) -> Pair:
    rows = columns = 0
    for node in nodes:
        if isinstance(node.op, Windowed) and len(shape := node.inputs[0].shape) >= 4:
            rows += node.op.window.down.dropped(shape[1])
            columns += node.op.window.across.dropped(shape[2])
    return rows, columns
