"""The primitives that treat each element by itself."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from gpuconv.errors import Error
from gpuconv.graph import State, Tensor
from gpuconv.ops import elementwise, pointwise
from gpuconv.ops.functions import FUNCTIONS
from gpuconv.ops.shape import View
from gpuconv.primitives.base import Context, Numbers, Order, Primitive, SomeAxes, Value, counts_samples
from gpuconv.primitives.rearranging import Reshape, lifted
from gpuconv.primitives.sizes import BATCH, NeedsExactBatchError, batch_axis, broadcast_shapes, resized


class Elementwise(Primitive):
    """A row of the table of functions, with broadcasting."""

    function: str

    def model_post_init(self, _: object, /) -> None:
        if self.function not in FUNCTIONS:
            raise Error(f"this release has no function {self.function!r}. Upgrade gpuconv.")

    def bind(self, *operands: Value) -> Value:
        if len(operands) != (count := len(FUNCTIONS[self.function].operands)):
            raise Error(f"{self.function} takes {count} operand(s), not {len(operands)}")
        shape = broadcast_shapes(*(x.shape for x in operands))
        inputs = [lifted(x, len(shape)) for x in operands]
        channels = next((x.channel_axis for x in inputs if x.channel_axis is not None), None)
        return Value.of(self, inputs, shape, (), channels)

    @property
    def folds(self) -> bool:
        return FUNCTIONS[self.function].fold is not None

    def fold(self, value: Value, *arrays: Numbers) -> Numbers:
        function = FUNCTIONS[self.function].fold
        assert function is not None
        if any(map(counts_samples, arrays)) and not _keeps_symbol(self.function, arrays):
            raise NeedsExactBatchError("it computes with the batch size")
        return np.asarray(function(*arrays))

    def lower(self, context: Context, value: Value) -> Tensor:
        operands = [_operand(context, x) for x in value.inputs]
        return elementwise.apply(context.graph, self.function, *operands, shape=context.shape(value))


def _keeps_symbol(function: str, arrays: Sequence[Numbers]) -> bool:
    """Whether the result is right for every batch size, although it is worked out for BATCH."""
    if any(array.dtype.kind == "f" for array in arrays):
        return False
    first, last = arrays[0], arrays[-1]
    if function == "divide":
        return bool(np.all((first % last == 0) | ((first % BATCH != 0) & (last % BATCH != 0))))
    if function == "multiply":
        return not np.any((first % BATCH == 0) & (last % BATCH == 0) & (first * last != 0))
    if function in {"add", "subtract"}:
        return bool(np.all((first % BATCH == 0) == (last % BATCH == 0)) or not (first.any() and last.any()))
    return function == "where" or (function == "equal" and bool(np.all(last < 1)))


def _operand(context: Context, x: Value) -> Tensor | float:
    if x.is_known and x.array.size == 1 and math.isfinite(number := float(np.float32(x.array.item()))):
        return number
    # Kernels broadcast from the last axis, so a reshape that only adds leading ones can be left out.
    if isinstance(x.primitive, Reshape) and context.shape(x)[-x.inputs[0].rank :] == context.shape(
        x.inputs[0]
    ):
        return context.tensor(x.inputs[0])
    return context.tensor(x)


def apply(function: str, *operands: Value | float) -> Value:
    """For primitives that are compositions."""
    values = (x if isinstance(x, Value) else Value.constant(np.float32(x)) for x in operands)
    return Elementwise(function=function).bind(*values)


class _Detached(View):
    def gradients(self, *arguments: object) -> Sequence[None]:  # type: ignore[override]
        return [None]


class Detach(Primitive):
    """No gradient passes through it."""

    def bind(self, x: Value) -> Value:
        return x if x.is_known else Value.of(self, [x], x.shape, (), x.channel_axis)

    def lower(self, context: Context, value: Value) -> Tensor:
        return context.graph.apply(_Detached(context.shape(value)), *context.inputs(value))


class Dropout(Primitive):
    """In training it zeroes elements with probability `p`, and scales the others up to keep the mean."""

    p: Annotated[float, Field(ge=0, le=1)]
    shared: SomeAxes = ()
    """The axes along which all elements share one draw."""

    def bind(self, x: Value) -> Value:
        x.keep_samples_apart(*range(1, x.rank))
        return Value.of(self, [x], x.shape, x.some_axes(self.shared), x.channel_axis)

    def orders(self, value: Value, found: Sequence[Order], channels_first: bool) -> Sequence[Order]:
        return [samples_first(value, found[0])]

    def lower(self, context: Context, value: Value) -> Tensor:
        graph, [x] = context.graph, value.inputs
        if not context.training or self.p == 0:
            return context.tensor(x)
        op = pointwise.dropout(self.p, context.random_streams)
        context.random_streams += 1
        if not value.axes:
            return graph.apply(op, context.by_sample(x))
        draws = Value(self, (), resized(value.shape, value.axes, [1] * len(value.axes)))
        context.tensors[draws] = graph.state(State(np.ones(context.shape(draws))))
        mask = graph.apply(View(context.shape(draws)), graph.apply(op, context.by_sample(draws)))
        return elementwise.apply(graph, "multiply", context.tensor(x), mask)


def samples_first(x: Value, order: Order) -> Order:
    """Kernels tell a row's sample from its place, so for them the batch must vary slowest."""
    return tuple(sorted(order, key=lambda axis: axis != batch_axis(x.shape)))
