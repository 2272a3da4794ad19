"""The primitives that combine the values along some axes."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Literal

import numpy as np

from gpuconv.errors import Error
from gpuconv.graph import Tensor
from gpuconv.ops import rows
from gpuconv.ops.functions import LARGEST
from gpuconv.ops.maximum import ReduceMax
from gpuconv.ops.pointwise import SHARE_OF_BATCH, real_or
from gpuconv.ops.reduce import Sum
from gpuconv.ops.resample import check_table
from gpuconv.ops.shape import reshape
from gpuconv.primitives.base import (
    Context,
    Numbers,
    OneAxis,
    Order,
    Primitive,
    SomeAxes,
    Value,
    counts_samples,
    with_last,
)
from gpuconv.primitives.elementwise import apply, samples_first
from gpuconv.primitives.rearranging import reshaped
from gpuconv.primitives.sizes import NeedsExactBatchError, at_batch, batch_axis, resized


class Reduce(Primitive):
    """Over the batch, only the real samples count. "prod" is for sizes."""

    operation: Literal["sum", "mean", "max", "min", "prod"]
    axes: SomeAxes = "0:"
    keepdim: bool = False

    def bind(self, x: Value) -> Value:
        axes = sorted(x.some_axes(self.axes))
        if self.operation == "prod" and not x.is_known:
            raise Error("it is supported only on constants and sizes, not on tensors")
        if self.operation == "min" and not x.is_known:
            return apply(
                "neg", Reduce(operation="max", axes=self.axes, keepdim=self.keepdim).bind(apply("neg", x))
            )
        kept = (
            x
            if not axes
            else Value.of(self, [x], resized(x.shape, axes, [1] * len(axes)), axes, x.channel_axis)
        )
        return (
            kept
            if self.keepdim
            else reshaped(kept, [x.shape[axis] for axis in range(x.rank) if axis not in axes])
        )

    def fold(self, value: Value, x: Numbers) -> Numbers:
        if counts_samples(x) and self.operation != "prod":
            raise NeedsExactBatchError("it computes with the batch size")
        return np.asarray(getattr(x, self.operation)(value.axes, keepdims=True), x.dtype)

    def orders(self, value: Value, found: Sequence[Order], channels_first: bool) -> Sequence[Order]:
        return [samples_first(value.inputs[0], found[0]) if spans_samples(value) else found[0]]

    def lower(self, context: Context, value: Value) -> Tensor:
        graph, [source] = context.graph, value.inputs
        x, is_mean = context.tensor(source), self.operation == "mean"
        if spans_samples(value):
            mask = SHARE_OF_BATCH if is_mean else real_or(-LARGEST if self.operation == "max" else 0.0)
            x = reshape(graph, graph.apply(mask, context.by_sample(source)), x.shape)
        # The mask has divided by the number of samples.
        sizes = at_batch(source.shape, 1)
        for is_reduced, run in groupby(range(source.rank), value.axes.__contains__):
            axes = list(run)
            start, stop = axes[0], axes[-1] + 1
            if is_reduced and self.operation == "max":
                x = graph.apply(ReduceMax(start, stop), x)
            elif is_reduced and (spans_samples(value) or math.prod(sizes[start:stop]) > 1):
                x = graph.apply(Sum(start, stop, 1 / math.prod(sizes[start:stop]) if is_mean else 1.0), x)
        return x


def spans_samples(value: Value) -> bool:
    """Whether it is a reduction over the symbolic batch."""
    return isinstance(value.primitive, Reduce) and batch_axis(value.inputs[0].shape) in value.axes


def mean(x: Value, axes: Sequence[int]) -> Value:
    return Reduce(operation="mean", axes=tuple(axes), keepdim=True).bind(x)


class Variance(Primitive):
    axes: SomeAxes = "0:"
    keepdim: bool = False
    correction: int = 1

    def bind(self, x: Value) -> Value:
        axes = x.some_axes(self.axes)
        squares = apply("square", apply("subtract", x, mean(x, axes)))
        biased = Reduce(operation="mean", axes=axes, keepdim=self.keepdim).bind(squares)
        if not self.correction:
            return biased
        x.keep_samples_apart(*axes)
        count = math.prod(x.shape[axis] for axis in axes)
        return apply(
            "multiply", biased, count / (count - self.correction) if count > self.correction else math.nan
        )


class ArgMax(Primitive):
    """The place of the first of the largest values, as a float."""

    axis: OneAxis
    keepdim: bool = False

    def bind(self, x: Value) -> Value:
        x.keep_samples_apart(axis := x.axis(self.axis))
        check_table(size := x.shape[axis])
        is_top = apply("equal", x, Reduce(operation="max", axes=(axis,), keepdim=True).bind(x))
        # Of the places that hold the top, the first has the most after it.
        after = np.arange(size, dtype=np.float32)[::-1].reshape(resized((1,) * x.rank, [axis], [size]))
        most = Reduce(operation="max", axes=(axis,), keepdim=self.keepdim).bind(
            apply("multiply", is_top, Value.constant(after))
        )
        return apply("subtract", size - 1, most)


class AlongRows(Primitive):
    """It has a kernel for the last axis."""

    def orders(self, value: Value, found: Sequence[Order], channels_first: bool) -> Sequence[Order]:
        return found if channels_first else [with_last(found[0], value.axes[0])]


class Softmax(AlongRows):
    axes: SomeAxes = "channels"
    """Several must be the last ones, and count as one."""
    logarithm: bool = False

    def bind(self, x: Value) -> Value:
        axes = x.some_axes(self.axes)
        x.keep_samples_apart(*axes)
        if len(spanned := [axis for axis in axes if x.shape[axis] > 1] or axes[:1]) == 1:
            return Value.of(self, [x], x.shape, spanned, x.channel_axis)
        if not axes or axes != tuple(range(axes[0], x.rank)):
            raise Error(f"a softmax spans one axis or the last ones, not {list(axes)}")
        flat = reshaped(x, (*x.shape[: axes[0]], math.prod(x.shape[axes[0] :])))
        return reshaped(Value.of(self, [flat], flat.shape, axes[:1]), x.shape)

    def lower(self, context: Context, value: Value) -> Tensor:
        return context.graph.apply(rows.Softmax(self.logarithm), *context.inputs(value))
