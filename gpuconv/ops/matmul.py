"""Products of stacked matrices, on the matrix-product core."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import LANES, Binding, Graph, Kernel, Node, Op, Shape, Tensor, ceil_div
from gpuconv.ops.gemm import Product, lower_products
from gpuconv.ops.reduce import sum_to
from gpuconv.ops.tiling import Dimensions

MATRIX_AXES = "mnk"


class _Operand(NamedTuple):
    tensor: Tensor
    axes: str

    def size(self, axis: str) -> int:
        return self.tensor.shape[self.axes.index(axis)]

    def row_stride(self, axis: str) -> int:
        """It is 0 along an axis that is broadcast."""
        return math.prod(self.tensor.shape[self.axes.index(axis) + 1 : -1]) * (self.size(axis) > 1)


@dataclass(frozen=True)
class MatMul(Op):
    """An einsum such as "abmk,abkn->abmn", so that no operand and no gradient needs transposing first.

    Each tensor has two of MATRIX_AXES, one of them last. Other letters number the matrices, and broadcast.
    """

    left: str
    right: str
    result: str

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        operands = self._operands(inputs)
        return [tuple(max(x.size(axis) for x in operands if axis in x.axes) for axis in self.result)]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor]:
        left, right = node.inputs
        return [
            sum_to(
                graph, graph.apply(MatMul(self.result, self.right, self.left), upstream, right), left.shape
            ),
            sum_to(
                graph, graph.apply(MatMul(self.left, self.result, self.right), left, upstream), right.shape
            ),
        ]

    def flops(self, node: Node) -> int:
        depth = self._operands(node.inputs)[0].size(self._summed_axis)
        return 2 * math.prod(node.output.shape) * depth

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        result, summed, across = _Operand(node.output, self.result), self._summed_axis, self.result[-1]
        [down] = set(MATRIX_AXES) - {summed, across}
        # The core's B is whichever operand gives the result its last axis.
        a, b = sorted(self._operands(node.inputs), key=lambda x: across in x.axes)
        stack = sorted(set(self.result) - set(MATRIX_AXES))
        a_along_sum, b_along_sum = a.axes[-1] == summed, b.axes[-1] == summed
        constants: dict[str, Constant] = {
            "A_ALONG_SUM": a_along_sum,
            "B_ALONG_SUM": b_along_sum,
            "M": a.size(down),
            "N": b.size(across),
            "K": a.size(summed),
            "A_STRIDE": a.row_stride(down if a_along_sum else summed) * a.tensor.columns,
            "B_STRIDE": b.row_stride(across if b_along_sum else summed) * b.tensor.columns,
            "RESULT_STRIDE": result.row_stride(down),
            "STACK_RANK": len(stack),
        }
        for number, axis in enumerate(stack):
            constants[f"STACK_SIZE_{number}"] = result.size(axis)
            constants[f"STACK_PERIOD_{number}"] = math.prod(map(result.size, stack[number + 1 :]))
            constants[f"A_STACK_STRIDE_{number}"] = a.row_stride(axis) * a.tensor.columns
            constants[f"B_STACK_STRIDE_{number}"] = b.row_stride(axis) * b.tensor.columns
            constants[f"RESULT_STACK_STRIDE_{number}"] = result.row_stride(axis)

        def parts(x: _Operand) -> int:
            return x.tensor.shape[0] if [x.axes[0]] == stack[:1] else 1

        size = Dimensions(
            rows=a.size(down),
            width=node.output.columns,
            steps=ceil_div(a.size(summed), LANES),
            groups=math.prod(map(result.size, stack)),
            pixels=a.size(down),
            sums_pixels=not a_along_sum,
            channels=min(a.tensor.channels, LANES),
        )
        operands = Binding(a.tensor, parts(a)), Binding(b.tensor, parts(b))
        product = Product("gemm/stacks.wgsl", constants, *operands, size, self.flops(node), parts(result))
        return lower_products([product], node.output, target)

    @property
    def _summed_axis(self) -> str:
        return next(axis for axis in MATRIX_AXES if axis not in self.result)

    def _operands(self, inputs: Sequence[Tensor]) -> list[_Operand]:
        return [*map(_Operand, inputs, (self.left, self.right))]
