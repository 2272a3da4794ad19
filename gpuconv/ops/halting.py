"""Stopping a run on the device at the batch that diverges, long before the host hears of it."""

from collections.abc import Iterator, Sequence

from gpuconv.gpu import Target
from gpuconv.graph import Binding, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.elements import for_each_element, row_input

_STRETCH = 1024
_MOST_WITNESSED = 64


class Verdict(Op):
    """(log, gate, loss, accuracy, witness): records a batch, and shuts the gate if it was not finite."""

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return []

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        log, gate, loss, accuracy, witness = node.inputs
        bindings = {
            "log": Binding(log, writes=True),
            "gate": Binding(gate, writes=True),
            "loss": Binding(loss),
            "accuracy": Binding(accuracy),
            "witness": Binding(witness),
        }
        constants = {"SLOTS": log.rows, "WITNESSED": min(witness.columns, _MOST_WITNESSED)}
        yield for_each_element("update/verdict.wgsl", target, (1, 1), bindings, constants)


class Impound(Op):
    """(copy, gate, packed): copies the batch that has just shut the gate, and no other."""

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return []

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        copy, gate, packed = node.inputs
        bindings = {
            "kept": Binding(copy, copy.rows, writes=True),
            "gate": Binding(gate),
            "packed": row_input(packed),
        }
        grid = packed.rows, ceil_div(packed.columns, _STRETCH)
        constants = {"VECTORS": packed.columns, "STRETCH": _STRETCH}
        yield for_each_element("update/impound.wgsl", target, grid, bindings, constants, iterations=_STRETCH)
