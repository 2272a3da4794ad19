"""Losses over class scores, each with its gradient in one kernel."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from gpuconv.gpu import Target
from gpuconv.graph import Binding, Graph, Kernel, Node, Op, Shape, Tensor
from gpuconv.ops.elements import for_each_element, row_input, row_output
from gpuconv.ops.elementwise import apply

MOST_CLASSES = 65_536
"""One invocation makes three passes over a row of scores, which must fit the loop budget."""


@dataclass(frozen=True)
class ClassLoss(Op):
    """(scores, labels[, class weights]) -> each row's loss, its gradient, and 1 for a right top class."""

    shader: str
    constants: Mapping[str, float]

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        scores, labels, *_ = inputs
        return [labels.shape, scores.shape, labels.shape]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor | None]:
        return [apply(graph, "multiply", node.outputs[1], upstream), *[None] * len(node.inputs[1:])]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        scores, labels, *weighing = node.inputs
        bindings = {"scores": row_input(scores), "labels": row_input(labels)}
        bindings |= zip(["weights"], map(Binding, weighing), strict=False)
        bindings |= zip(("loss", "gradient", "hit"), map(row_output, node.outputs), strict=True)
        constants = {
            **self.constants,
            "CLASSES": scores.channels,
            "SCORE_COLUMNS": scores.columns,
            "WEIGHTED": bool(weighing),
        }
        yield for_each_element(self.shader, target, (scores.rows, 1), bindings, constants)

    @property
    def name(self) -> str:
        return PurePosixPath(self.shader).stem
