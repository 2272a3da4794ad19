"""Stopping a run on the device at the batch that diverges, long before the host hears of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuconv.gpu import Target
from gpuconv.graph import LANES, Binding, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.elements import for_each_element, row_input

LARGEST_STATISTIC = 1e30
"""It leaves room for the arithmetic that takes a batch's statistic into the running one."""

_STRETCH = 1024
_MOST_PROBED = 64


class Alarm(Op):
    """(gate, *statistics): makes the FiniteCheck that follows a failure if a statistic has overflowed."""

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
class FiniteCheck(Op):
    """(log, gate, loss, metric, probe): records a batch, and shuts the gate if it was not finite."""

    probe_may_overflow: bool = False

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return []

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        log, gate, loss, metric, probe = node.inputs
        bindings = {
            "log": Binding(log, writes=True),
            "gate": Binding(gate, writes=True),
            "loss": Binding(loss),
            "metric": Binding(metric),
            "probe": Binding(probe),
        }
        # An odd stride does not keep to one column.
        stride = probe.vectors // _MOST_PROBED | 1
        constants = {
            "SLOTS": log.rows,
            "CHECKED": 0 if self.probe_may_overflow else min(probe.columns, _MOST_PROBED),
            "PROBED": ceil_div(probe.vectors, stride),
            "STRIDE": stride,
        }
        yield for_each_element("update/finite_check.wgsl", target, (1, 1), bindings, constants)


class RecordFigures(Op):
    """(log, *metrics): writes them after the batch's first four figures."""

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return []

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        log, *metrics = node.inputs
        for column, first in enumerate(range(0, len(metrics), LANES), 1):
            bindings = {"log": Binding(log, writes=True)}
            bindings |= {f"metric{lane}": Binding(x) for lane, x in enumerate(metrics[first : first + LANES])}
            yield for_each_element(
                "update/figures.wgsl", target, (1, 1), bindings, {"SLOTS": log.rows, "COLUMN": column}
            )


class SaveBatch(Op):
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
        yield for_each_element(
            "update/save_batch.wgsl", target, grid, bindings, constants, iterations=_STRETCH
        )
