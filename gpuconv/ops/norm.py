"""Batch normalisation. The padding samples of a short batch count nowhere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from gpuconv.gpu.shaders import Constant
from gpuconv.graph import Graph, Node, Tensor
from gpuconv.ops.columns import ColumnReduction
from gpuconv.ops.elementwise import apply
from gpuconv.ops.pointwise import Pointwise
from gpuconv.ops.update import Assign


def _pixels(x: Tensor) -> int:
    return x.rows // x.shape[0]


class Moments(ColumnReduction):
    """Each channel's mean and biased variance over the batch."""

    shader = "norm/moments.wgsl"
    tally_vectors = 3
    results = "mean", "variance"
    reads_step: ClassVar[bool] = True

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[None]:
        # BatchNorm's own rule covers the path through the statistics.
        return [None]


@dataclass(frozen=True)
class GradientTerms(ColumnReduction):
    """(upstream, x, mean, variance, weight) -> each channel's terms of the backward pass.

    They are the gradients of the weight and the bias, and the gain and the slope of `batch_norm_gradient`.
    """

    epsilon: float

    shader = "norm/gradient_terms.wgsl"
    tally_vectors = 2
    late_operands = "variance", "weight"
    results = "weight_gradient", "bias_gradient", "gain", "slope"

    def constants(self) -> dict[str, Constant]:
        return {"EPSILON": self.epsilon}

    def f16_safe_tensors(self, node: Node) -> Sequence[Tensor]:
        return node.inputs[:2]


@dataclass(frozen=True)
class BatchNorm(Pointwise):
    """(x, mean, variance, weight, bias)."""

    has_batch_statistics: bool = False

    def f16_safe_tensors(self, node: Node) -> Sequence[Tensor]:
        return node.inputs[0], node.output

    def add_folded(self, graph: Graph, node: Node) -> None:
        """The same result with the square root taken once for each channel."""
        x, mean, variance, weight, bias = node.inputs
        gain = self._gain(graph, weight, variance)
        apply(graph, "add", apply(graph, "multiply", apply(graph, "subtract", x, mean), gain), bias)

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor | None]:
        x, mean, variance, weight, _ = node.inputs
        terms = graph.add(GradientTerms(*self.constants), upstream, x, mean, variance, weight)
        weight_gradient, bias_gradient, gain, slope = terms
        if self.has_batch_statistics:
            derivative = Pointwise("batch_norm_gradient", (_pixels(x),), positional=True)
            x_gradient = graph.apply(derivative, upstream, x, mean, gain, bias_gradient, slope)
        else:
            # A gain of its own, so that a frozen layer needs no sums.
            x_gradient = apply(graph, "multiply", upstream, self._gain(graph, weight, variance))
        return [x_gradient, None, None, weight_gradient, bias_gradient]

    def _gain(self, graph: Graph, weight: Tensor, variance: Tensor) -> Tensor:
        return graph.apply(Pointwise("per_deviation", self.constants), weight, variance)


def batch_norm(
    graph: Graph,
    x: Tensor,
    running: Sequence[Tensor],
    affine: Sequence[Tensor],
    eps: float,
    momentum: float | None,
    weight_total: float | None = None,
) -> Tensor:
    """Normalise by the `running` statistics or, given a `momentum`, by the batch's, and update them."""
    if momentum is None:
        return graph.apply(BatchNorm("batch_norm", (eps,)), x, *running, *affine)
    moments = graph.add(Moments(), x)
    pace = {"momentum": float(momentum)}
    if weight_total is not None:
        pace = {"weight_total": float(weight_total), "log_kept": math.log(max(1 - momentum, 1e-30))}
    update = Assign(
        "norm/running.wgsl" if weight_total is None else "norm/averaging.wgsl",
        states=("running_mean", "running_variance"),
        operands=("mean", "variance"),
        settings={**pace, "pixels": _pixels(x)},
    )
    graph.add(update, *running, *moments)
    return graph.apply(BatchNorm("batch_norm", (eps,), has_batch_statistics=True), x, *moments, *affine)
