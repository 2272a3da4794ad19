"""Losses over class scores, and the mean over a batch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from gpuconv.errors import Error
from gpuconv.gpu import Target
from gpuconv.graph import Array, Binding, Graph, Kernel, Node, Op, Shape, Tensor
from gpuconv.ops.elements import for_each_element, row_input, row_output
from gpuconv.ops.pointwise import MULTIPLY, Scaling
from gpuconv.ops.reduce import Sum
from gpuconv.ops.shape import reshape

MOST_CLASSES = 65_536
"""One invocation makes three passes over a sample's scores, which must fit the loop budget."""


@dataclass(frozen=True)
class ClassLoss(Op):
    """(scores, labels) -> each sample's loss, its gradient, and 1 where the top class is right.

    Up to two more inputs are a weight for each class, and a number that the loss is divided by.
    """

    shader: str
    constants: Mapping[str, float]

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        scores, labels, *weighing = inputs
        if scores.shape != (scores.rows, scores.channels):
            raise Error(
                f"it takes scores of shape (N, classes), but the model gives {scores.shape}. "
                "End the model with nn.GlobalAvgPool(), or nn.Flatten() and nn.Linear."
            )
        if labels.shape != (scores.rows, 1):
            raise Error(
                f"it takes one class number for each sample, but the labels have shape {labels.shape}. "
                "For one-hot labels, pass y.argmax(axis=1)."
            )
        if scores.channels > MOST_CLASSES:
            raise Error(f"it takes at most {MOST_CLASSES:,} classes, but the model gives {scores.channels:,}")
        if weighing and weighing[0].channels != scores.channels:
            raise Error(
                f"weight has {weighing[0].channels} values, but the model gives {scores.channels} classes. "
                "Pass one for each class."
            )
        return [labels.shape, scores.shape, labels.shape]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor | None]:
        return [graph.apply(MULTIPLY, node.outputs[1], upstream), *[None] * len(node.inputs[1:])]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        scores, labels, *weighing = node.inputs
        bindings = {"scores": row_input(scores), "labels": row_input(labels)}
        bindings |= zip(("weights", "divisor"), map(Binding, weighing), strict=False)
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


def cross_entropy(smoothing: float) -> ClassLoss:
    return ClassLoss("loss/cross_entropy.wgsl", {"SMOOTHING": smoothing})


def hinge(margin: float) -> ClassLoss:
    return ClassLoss("loss/hinge.wgsl", {"MARGIN": margin})


def weight_divisors(graph: Graph) -> dict[Tensor, Array]:
    """Each weighted loss's divisor, with its class weights.

    The divisor is the mean weight of the batch's labels. The trainer uploads it, because the device of
    one rank sees only a part of the batch.
    """
    losses = (node.inputs for node in graph.nodes if isinstance(node.op, ClassLoss))
    return {inputs[3]: inputs[2].state.read() for inputs in losses if inputs[3:] and inputs[2].state}


def batch_mean(graph: Graph, x: Tensor) -> Tensor:
    """The mean of all elements of the real samples, with shape (1,)."""
    shares = graph.apply(Scaling("share_of_batch", positional=True), x)
    total = graph.apply(Sum(0, len(x.shape), 1 / math.prod(x.shape[1:])), shares)
    return reshape(graph, total, (1,))
