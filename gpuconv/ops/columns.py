"""Reductions over all rows, one result for each channel: batch norm's statistics, a bias's gradient.

The kernel that makes the terms also tallies them, which saves reading them again. Each of its workgroups
leaves a *partial* result for each column, and a small kernel merges those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate
from typing import ClassVar

from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import Binding, Kernel, Node, Op, Partials, Shape, Tensor, ceil_div
from gpuconv.ops.elements import filling
from gpuconv.ops.teams import Teams, run_input


class ColumnReduction(Op):
    """The inputs are the operands of the shader's `term`, and then the `late_operands` of its `conclude`."""

    shader: ClassVar[str]
    """It defines `Tally`, `term`, `merge` and `conclude`."""
    tally_vectors: ClassVar[int]
    late_operands: ClassVar[tuple[str, ...]] = ()
    results: ClassVar[tuple[str, ...]]

    def constants(self) -> dict[str, Constant]:
        """For `conclude`."""
        return {}

    def term_inputs(self, node: Node) -> tuple[Tensor, ...]:
        return node.inputs[: len(node.inputs) - len(self.late_operands)]

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [(inputs[0].channels,)] * len(self.results)

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        """With no kernel to ride on, it takes one that makes nothing."""
        hosts = self.riding_on(
            [filling(Tensor(node.inputs[0].shape), "pointwise.wgsl", target, {}, {})], node, target
        )
        assert hosts is not None
        yield from hosts
        yield from self.merging(hosts, node, target)

    def riding_on(self, kernels: Sequence[Kernel], node: Node, target: Target) -> list[Kernel] | None:
        """The kernels that make the terms, changed to tally them too. None if one of them cannot."""
        hosts = [_keeping_to_columns(kernel, target) for kernel in kernels]
        if not all(host.partial_count for host in hosts):
            return None
        *firsts, count = accumulate((host.partial_count for host in hosts), initial=0)
        partials = self._partials(count, node)
        return [
            replace(host, partials=Partials(node, partials, first))
            for host, first in zip(hosts, firsts, strict=True)
        ]

    def merging(self, hosts: Sequence[Kernel], node: Node, target: Target) -> Iterator[Kernel]:
        """The kernels that take the hosts' partial results to the node's outputs."""
        assert hosts[0].partials is not None
        partials = hosts[0].partials.tensor
        while True:
            terms, columns = partials.shape[0], partials.columns
            teams = Teams.for_sums(terms, 1, columns, target)
            runs = ceil_div(terms, teams.fan_in)
            bindings = {"earlier": run_input(partials, teams.fan_in * self.tally_vectors * columns)}
            if runs > 1:
                partials = self._partials(runs, node)
                bindings["partials"] = Binding.output(partials, runs)
            else:
                late = node.inputs[len(self.term_inputs(node)) :]
                bindings |= {name: Binding(x) for name, x in zip(self.late_operands, late, strict=True)}
                bindings |= {
                    name: Binding.output(x) for name, x in zip(self.results, node.outputs, strict=True)
                }
            constants = {**self.constants(), "TERM_COUNT": terms}
            kernel = teams.kernel("reduce/partials.wgsl", (runs, columns), bindings, constants)
            yield replace(kernel, variables={"reduction": self, "concludes": runs == 1})
            if runs == 1:
                return

    def _partials(self, count: int, node: Node) -> Tensor:
        return Tensor((count, self.tally_vectors, node.inputs[0].channels))


def _keeping_to_columns(kernel: Kernel, target: Target) -> Kernel:
    """A kernel of elements in which each invocation walks down one column. Any other stays as it is."""
    grid = kernel.elements
    if grid is None or kernel.result is None or grid.columns != kernel.result.tensor.columns:
        return kernel
    teams = Teams.for_elements(grid, target)
    runs = ceil_div(grid.rows, teams.fan_in)
    constants = {**kernel.constants, "TERM_COUNT": grid.rows}
    walking = teams.kernel(kernel.shader, (runs, grid.columns), kernel.bindings, constants, kernel.result)
    share = Fraction(teams.down * teams.fan_in, grid.rows)
    return replace(walking, share=share, epilogue=kernel.epilogue, flops=kernel.flops, partial_count=runs)


class ColumnSum(ColumnReduction):
    shader = "reduce/column_sum.wgsl"
    tally_vectors = 1
    results = ("total",)
