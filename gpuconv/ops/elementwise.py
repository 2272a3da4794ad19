"""The op that applies a row of the table of functions."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpuconv.graph import Graph, Node, Shape, Tensor
from gpuconv.ops.functions import FUNCTIONS, Function
from gpuconv.ops.pointwise import Operand, Pointwise
from gpuconv.ops.reduce import sum_to

_COPY = Function("copy", ("x",), "x", ("dy",))


@dataclass(frozen=True, kw_only=True)
class Elementwise(Pointwise):
    definition: Function
    literals: tuple[float | None, ...]
    """For each operand, the number that it is, or None if it is the next input."""

    @classmethod
    def of(cls, function: Function, literals: Sequence[float | None], shape: Shape = (1,)) -> "Elementwise":
        # The prefix keeps the function apart from WGSL's own of the same name.
        name = f"apply_{function.name}"
        return cls(name, shape=shape, family="", definition=function, literals=tuple(literals))

    def operands(self, inputs: Sequence[Operand]) -> Sequence[Operand | float]:
        remaining = iter(inputs)
        return [next(remaining) if literal is None else literal for literal in self.literals]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor | None]:
        function, operands = self.definition, self.operands(node.inputs)
        named = {"dy": upstream, "y": node.output, **dict(zip(function.operands, operands, strict=True))}

        def gradient_of(index: int, x: Tensor) -> Tensor | None:
            if (derivative := function.derivative(index)) is None:
                return None
            if derivative.value == "dy":
                return sum_to(graph, upstream, x.shape)
            return sum_to(
                graph, apply(graph, derivative, *map(named.__getitem__, derivative.operands)), x.shape
            )

        return [gradient_of(index, x) for index, x in enumerate(operands) if isinstance(x, Tensor)]

    @property
    def name(self) -> str:
        return self.definition.name


COPY = Elementwise.of(_COPY, [None])


def apply(graph: Graph, function: Function | str, *operands: Tensor | float, shape: Shape = (1,)) -> Tensor:
    """Add a function of tensors and finite numbers to the graph."""
    literals = [None if isinstance(operand, Tensor) else float(operand) for operand in operands]
    op = Elementwise.of(FUNCTIONS[function] if isinstance(function, str) else function, literals, shape)
    return graph.apply(op, *(operand for operand in operands if isinstance(operand, Tensor)))


def broadcast(graph: Graph, x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else apply(graph, _COPY, x, shape=shape)
