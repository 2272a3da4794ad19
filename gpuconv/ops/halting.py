"""Stopping a run on the device at the batch that diverges, long before the host hears of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuconv.gpu import Target
from gpuconv.graph import Binding, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.elements import for_each_element, row_input

LARGEST_STATISTIC = 1e30
"""It leaves room for the arithmetic that takes a batch's statistic into the running one."""

_STRETCH = 1024
_MOST_WITNESSED = 64


class Alarm(Op):
    """(gate, *statistics): makes the Verdict that follows a failure if a statistic has overflowed."""

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return []

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        gate, *statistics = node.inputs
        # The gate and the step's state take a binding each.
        room = target.storage_buffers - 2
        for first in range(0, len(statistics), room):
            watched = statistics[first : first + room]
            bindings = {"gate": Binding(gate, writes=True)}
            bindings |= {f"statistic{number}": Binding(x) for number, x in enumerate(watched)}
            grid = 1, max(x.columns for x in watched)
            yield for_each_element("update/alarm.wgsl", target, grid, bindings, {"LIMIT": LARGEST_STATISTIC})


@dataclass(frozen=True)
class Verdict(Op):
    """(log, gate, loss, accuracy, witness): records a batch, and shuts the gate if it was not finite."""

    witness_may_overflow: bool = False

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
        # An odd stride does not keep to one column.
        stride = witness.vectors // _MOST_WITNESSED | 1
        constants = {
            "SLOTS": log.rows,
            "CHECKED": 0 if self.witness_may_overflow else min(witness.columns, _MOST_WITNESSED),
            "WITNESSED": ceil_div(witness.vectors, stride),
            "STRIDE": stride,
        }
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
