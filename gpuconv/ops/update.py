"""Assignments to States: the only ops with effects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import LANES, Binding, Graph, Kernel, Node, Op, Shape, Tensor
from gpuconv.ops.elements import row_input, workgroup_size
from gpuconv.ops.elementwise import apply
from gpuconv.ops.members import Member, bundles, members_kernel
from gpuconv.ops.pointwise import Pointwise
from gpuconv.ops.reduce import sum_to

# How many vectors one invocation squares and adds.
_SQUARES = 64


@dataclass(frozen=True)
class Assign(Op):
    """Updates `states` in place, vector by vector. The inputs are the states, the operands and any gate."""

    shader: str
    states: tuple[str, ...]
    operands: tuple[str, ...]
    constants: Mapping[str, Constant] = field(default_factory=dict)
    settings: Mapping[str, int | float] = field(default_factory=dict)
    """Like constants, but they may differ between the updates that share a dispatch."""
    has_gate: bool = False
    """The last input is a number that holds the update back if it is negative."""

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return []

    def gated(self) -> "Assign":
        return replace(self, has_gate=True)

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        return Assignments((node,)).lower(node, target)

    @property
    def name(self) -> str:
        return PurePosixPath(self.shader).stem


@dataclass(frozen=True)
class Assignments(Op):
    """Assign nodes that touch none of each other's States, and differ only in tensors and settings."""

    nodes: tuple[Node, ...]

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return []

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        first = self.nodes[0]
        assert isinstance(first.op, Assign)
        shared = {"gate": Binding(first.inputs[-1])} if first.op.has_gate else {}
        for bundle in bundles([_member(each, target) for each in self.nodes], target, len(shared)):
            yield members_kernel(first.op.shader, bundle, shared, first.op.constants, target)

    @property
    def name(self) -> str:
        return self.nodes[0].op.name


def _member(node: Node, target: Target) -> Member:
    op = node.op
    assert isinstance(op, Assign)
    bindings = {
        name: Binding(x, x.rows, writes=True) if name in op.states else row_input(x)
        for name, x in zip(op.states + op.operands, node.inputs, strict=False)
    }
    return Member(bindings, node.inputs[0].vectors, workgroup_size(target), op.settings)


@dataclass(frozen=True)
class SquareSums(Op):
    """Partial sums of the squares of all of its inputs, a row for each invocation."""

    target: Target

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        workgroups = sum(member.workgroups for member in self._members(inputs))
        return [(workgroups * workgroup_size(self.target), LANES)]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        shared, first = {"sums": Binding.output(node.output)}, 0
        for bundle in bundles(self._members(node.inputs), target, len(shared)):
            constants = {"FIRST_WORKGROUP": first, "SQUARES": _SQUARES}
            yield (kernel := members_kernel("update/squares.wgsl", bundle, shared, constants, target))
            first += kernel.workgroups

    def _members(self, inputs: Sequence[Tensor]) -> list[Member]:
        chunk = workgroup_size(self.target) * _SQUARES
        return [Member({"x": row_input(x)}, x.vectors, chunk) for x in inputs]


ACCUMULATE = Assign("update/accumulate.wgsl", ("mean",), ("gradient",))
_REPLACE = Assign("update/replace.wgsl", ("weight",), ("value",))


def sum_of_squares(graph: Graph, gradients: Iterable[Tensor], target: Target) -> Tensor:
    return sum_to(graph, graph.apply(SquareSums(target), *gradients), (1,))


def clipping_factor(graph: Graph, squares: Tensor, limit: float) -> Tensor:
    """What gradients with this sum of squares must be multiplied by for their norm to be at most `limit`."""
    return graph.apply(_shortening(limit), squares)


def cap_norms(graph: Graph, weight: Tensor, axis: int, limit: float) -> None:
    """Shorten each of the weight's slices along `axis` to an L2 norm of at most `limit`."""
    shape = tuple(size if other == axis else 1 for other, size in enumerate(weight.shape))
    factors = graph.apply(_shortening(limit), sum_to(graph, apply(graph, "square", weight), shape))
    graph.add(_REPLACE, weight, apply(graph, "multiply", weight, factors))


def _shortening(limit: float) -> Op:
    return Pointwise("shortening", (float(limit),), family="limits")
