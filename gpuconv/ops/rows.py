"""Ops that reduce along the last axis and then rewrite it, in one dispatch: softmax and layer norm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

from gpuconv.errors import Error
from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import LANES, Binding, Graph, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.elements import LOOP_BUDGET, row_input, row_output, workgroup_size
from gpuconv.ops.teams import power_of_two_above

_PASSES = 3
# The vectors that one invocation takes in a pass. A GPU wants its row in the cache and its lanes busy.
_GPU_SHARE, _SOFTWARE_SHARE = 4, 1024


class _RowOp(Op):
    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [inputs[0].shape]


@dataclass(frozen=True)
class Softmax(_RowOp):
    logarithm: bool = False

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [graph.apply(SoftmaxGradient(self.logarithm), upstream, node.output)]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        yield _kernel(
            "softmax", node, {"x": row_input(node.inputs[0])}, {"LOGARITHM": self.logarithm}, target
        )


@dataclass(frozen=True)
class SoftmaxGradient(_RowOp):
    logarithm: bool

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        bindings = dict(zip(("dy", "y"), map(row_input, node.inputs), strict=True))
        yield _kernel("softmax_gradient", node, bindings, {"LOGARITHM": self.logarithm}, target)


@dataclass(frozen=True)
class LayerNorm(_RowOp):
    """Gives each row with mean 0 and variance 1, and the inverse of the deviation that it had."""

    epsilon: float

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        return [inputs[0].shape, (*inputs[0].shape[:-1], 1)]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        return [graph.apply(LayerNormGradient(), upstream, *node.outputs)]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        bindings = {"x": row_input(node.inputs[0]), "gain": row_output(node.outputs[1])}
        yield _kernel("layer_norm", node, bindings, {"EPSILON": self.epsilon}, target)


class LayerNormGradient(_RowOp):
    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        bindings = dict(zip(("dy", "y", "gain"), map(row_input, node.inputs), strict=True))
        yield _kernel("layer_norm_gradient", node, bindings, {}, target)


def _kernel(
    shader: str,
    node: Node,
    bindings: Mapping[str, Binding],
    constants: Mapping[str, Constant],
    target: Target,
) -> Kernel:
    result, share = node.output, _GPU_SHARE if target.cooperates else _SOFTWARE_SHARE
    team = min(power_of_two_above(ceil_div(result.columns, share)), target.invocations)
    if result.channels > (longest := target.invocations * LANES * (LOOP_BUDGET // _PASSES - 1)):
        raise Error(
            f"layer '{node.layer}' works along {result.channels:,} values, and the limit is {longest:,}"
        )
    threads = max(team, workgroup_size(target))
    sizes = {"ROWS": result.rows, "COLUMNS": result.columns, "CHANNELS": result.channels, "TEAM_SIZE": team}
    return Kernel(
        f"rows/{shader}.wgsl",
        {**constants, **sizes},
        bindings,
        workgroups=ceil_div(result.rows, threads // team),
        workgroup_size=threads,
        band=1,
        share=Fraction(threads // team, result.rows),
        result=row_output(result),
    )
