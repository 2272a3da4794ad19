"""Dense layers and matrix products."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import ClassVar

from gpuconv.errors import Error
from gpuconv.graph import Tensor
from gpuconv.ops import elementwise, matmul
from gpuconv.ops.conv import dense
from gpuconv.primitives.base import Context, Order, Primitive, Value, plain_order, with_last
from gpuconv.primitives.rearranging import Permute, expect_channels, lifted, permuted, reshaped
from gpuconv.primitives.sizes import NeedsExactBatchError, batch_axis, broadcast_shapes, shape_text


class Linear(Primitive):
    """(x, weight[, bias]): x (..., inputs) times the transpose of weight (outputs, inputs)."""

    operands: ClassVar[int | None] = 1

    def bind(self, x: Value, weight: Value, *bias: Value) -> Value:
        if weight.rank != 2 or [part.shape for part in bias] not in ([], [weight.shape[:1]]):
            raise Error(f"its weights of shape {weight.shape} are not a matrix that suits its bias")
        if x.rank == 1:
            return reshaped(self.bind(lifted(x, 2), weight, *bias), weight.shape[:1])
        x.keep_samples_apart(last := x.axis(-1))
        weight.keep_samples_apart(0, 1)
        if x.rank > 2 and x.shape[last] != weight.shape[1]:
            raise Error(
                f"it takes {weight.shape[1]} features on the last axis, but its input has shape "
                f"{shape_text(x.shape)}. Put nn.Flatten() or nn.GlobalAvgPool() before it."
            )
        expect_channels(x, weight.shape[1], "in_features", last)
        return Value.of(self, [x, weight, *bias], (*x.shape[:last], weight.shape[0]), [last], x.channel_axis)

    def orders(self, value: Value, found: Sequence[Order], channels_first: bool) -> Sequence[Order]:
        return [with_last(found[0], value.axes[0]), (0, 1) if channels_first else (1, 0), *found[2:]]

    def lower(self, context: Context, value: Value) -> Tensor:
        x, weight, *bias = context.inputs(value)
        y = dense(context.graph, x, weight)
        return elementwise.apply(context.graph, "add", y, *bias) if bias else y


class Matmul(Primitive):
    """As `numpy.matmul`."""

    def bind(self, left: Value, right: Value) -> Value:
        if not (left.rank and right.rank):
            raise Error("it cannot multiply a scalar")
        # A vector counts as a row on the left and as a column on the right, and loses that axis again.
        a, b = lifted(left, 2), reshaped(right, (*right.shape, 1)) if right.rank == 1 else right
        if batch_axis(a.shape) == a.rank - 1 or batch_axis(b.shape) in {b.rank - 1, b.rank - 2}:
            raise NeedsExactBatchError
        if a.shape[-1] != b.shape[-2]:
            raise Error(f"shapes {shape_text(left.shape)} and {shape_text(right.shape)} cannot be multiplied")
        stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        shape, rank = (*stack, a.shape[-2], b.shape[-1]), len(stack) + 2
        if b.rank == 2 and _is_fixed(b):
            y = Linear().bind(a, permuted(b, (1, 0)))
        else:
            y = Value.of(self, [lifted(a, rank), lifted(b, rank)], shape, [rank - 2, rank - 1])
        return reshaped(y, (*stack, *shape[-2:-1] * (left.rank > 1), *shape[-1:] * (right.rank > 1)))

    def orders(self, value: Value, found: Sequence[Order], channels_first: bool) -> Sequence[Order]:
        return [plain_order(value)] * 2

    def lower(self, context: Context, value: Value) -> Tensor:
        stack = ascii_uppercase[: value.rank - 2]
        (left, left_axes), (right, right_axes) = map(_as_stored, value.inputs, (f"{stack}mk", f"{stack}kn"))
        op = matmul.MatMul(left_axes, right_axes, f"{stack}mn")
        return context.graph.apply(op, context.tensor(left), context.tensor(right))


def _is_fixed(x: Value) -> bool:
    """Whether it is weights or a constant, or their transpose."""
    return x.is_known or x.source is not None or (isinstance(x.primitive, Permute) and _is_fixed(x.inputs[0]))


def _as_stored(x: Value, axes: str) -> tuple[Value, str]:
    """The kernel reads an operand where it lies, if a matrix axis is last there."""
    if isinstance(x.primitive, Permute) and not x.is_known:
        stored = "".join(axes[x.axes.index(place)] for place in range(x.rank))
        if stored[-1] in matmul.MATRIX_AXES:
            return x.inputs[0], stored
    return x, axes
