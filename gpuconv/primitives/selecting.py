"""The primitives that cut, join and pad tensors, and pick from them."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, cast

import numpy as np
from pydantic import Field

from gpuconv.errors import Error
from gpuconv.graph import State, Tensor
from gpuconv.ops import elementwise, gather, shape
from gpuconv.ops.resample import Table, check_table, resample
from gpuconv.primitives.base import (
    Context,
    Count,
    Numbers,
    OneAxis,
    Order,
    Primitive,
    SomeAxes,
    Value,
    with_last,
)
from gpuconv.primitives.elementwise import apply
from gpuconv.primitives.host import known_array
from gpuconv.primitives.rearranging import reshaped
from gpuconv.primitives.sizes import NeedsExactBatchError, holds_samples, resized, shape_text

# Exporters write "to the end" as the largest number of some type, or simply as a huge one.
_TO_THE_END = 2**31 - 1


class Resampling(Primitive):
    """A sparse linear map along each of its Value's axes."""

    def table(self, index: int, old: int, new: int) -> Table:
        raise NotImplementedError

    def tables(self, value: Value) -> list[tuple[int, Table]]:
        old, new = value.inputs[0].shape, value.shape
        return [(axis, self.table(index, old[axis], new[axis])) for index, axis in enumerate(value.axes)]

    def lower(self, context: Context, value: Value) -> Tensor:
        x = context.tensor(value.inputs[0])
        for axis, table in self.tables(value):
            x = resample(context.graph, x, axis, table)
        return x


class Slice(Resampling):
    """`start:stop:step` along each of `axes`, which by default are the first ones, by Python's rules."""

    starts: tuple[int | None, ...]
    stops: tuple[int | None, ...]
    axes: tuple[int, ...] | None = None
    steps: tuple[int, ...] | None = None
    keeps_first: bool = False
    """As in ONNX, a backward slice that starts before the axis still takes its first element."""

    def bind(self, x: Value) -> Value:
        count = len(self.starts)
        axes, steps = x.some_axes(self.axes or tuple(range(count))), self.steps or (1,) * count
        if not count == len(self.stops) == len(axes) == len(steps) or 0 in steps:
            raise Error("it needs a start, a stop and a step other than 0 for each axis")
        for axis, start, stop, step in zip(axes, self.starts, self.stops, steps, strict=True):
            size = x.shape[axis]
            first = max(start, -size) if self.keeps_first and start is not None else start
            is_open = stop is None or (stop >= _TO_THE_END and step > 0 and not holds_samples(stop))
            x = sliced(x, axis, range(size)[first : None if is_open else stop : step])
        return x

    def kept(self, value: Value) -> range:
        start, step = self.starts[0] or 0, (self.steps or (1,))[0]
        return range(start, start + step * value.shape[value.axes[0]], step)

    def fold(self, value: Value, x: Numbers) -> Numbers:
        return x.take(np.array(self.kept(value), np.intp), value.axes[0])

    def tables(self, value: Value) -> list[tuple[int, Table]]:
        return [(axis, Table.of(self.kept(value), value.inputs[0].shape[axis])) for axis in value.axes]

    def lower(self, context: Context, value: Value) -> Tensor:
        if (kept := self.kept(value)).step != 1:
            return super().lower(context, value)
        return context.graph.apply(shape.Slice(value.axes[0], kept.start, kept.stop), *context.inputs(value))


def sliced(x: Value, axis: int, kept: range) -> Value:
    if kept == range(x.shape[axis]):
        return x
    x.keep_samples_apart(axis)
    if holds_samples(kept.start) or holds_samples(kept.stop):
        raise NeedsExactBatchError
    part = Slice(starts=(kept.start,), stops=(None,), steps=(kept.step if len(kept) > 1 else 1,))
    return Value.of(part, [x], resized(x.shape, [axis], [len(kept)]), [axis], x.channel_axis)


class Split(Primitive):
    """Part number `index` along an axis. The parts have these `sizes`, or else are `parts` of one size.

    That size is rounded up, so the last may be shorter.
    """

    axis: OneAxis
    index: Annotated[int, Field(ge=0)]
    parts: Count
    sizes: tuple[int, ...] = ()

    def bind(self, x: Value) -> Value:
        x.keep_samples_apart(axis := x.axis(self.axis))
        length, each = x.shape[axis], -(-x.shape[axis] // self.parts)
        last, start = length - each * (self.parts - 1), each * self.index
        if self.sizes and (sum(self.sizes), len(self.sizes)) == (length, self.parts) and min(self.sizes) >= 0:
            start = sum(self.sizes[: self.index])
            return sliced(x, axis, range(start, start + self.sizes[self.index]))
        if self.sizes or last < 0:
            raise Error(f"its parts do not divide an axis of size {length} among {self.parts} outputs")
        return sliced(x, axis, range(length)[start : start + each])


class Take(Resampling):
    """(x, places): the axis gives way to the shape of the constant places, which may be negative."""

    axis: int

    def bind(self, x: Value, places: Value) -> Value:
        x.keep_samples_apart(axis := x.axis(self.axis))
        size, wanted = x.shape[axis], known_array(places)
        if wanted.dtype.kind not in "iu" or not np.all((wanted >= -size) & (wanted < size)):
            raise Error(
                f"an index lies outside axis {axis} of {shape_text(x.shape)}, or is not a whole number"
            )
        flat = np.mod(wanted.ravel(), max(size, 1))
        if flat.size == 1:
            taken = sliced(x, axis, range(flat[0], flat[0] + 1))
        else:
            picker = _Picked(places=tuple(flat.tolist()))
            taken = Value.of(picker, [x], resized(x.shape, [axis], [flat.size]), [axis], x.channel_axis)
        return reshaped(taken, (*x.shape[:axis], *places.shape, *x.shape[axis + 1 :]))


class _Picked(Resampling):
    places: tuple[int, ...]

    def fold(self, value: Value, x: Numbers) -> Numbers:
        return x.take(np.array(self.places, np.intp), value.axes[0])

    def table(self, index: int, old: int, new: int) -> Table:
        check_table(new)
        return Table.of(self.places, old)


class Concat(Primitive):
    broadcasts: ClassVar[bool] = False

    axis: OneAxis

    def bind(self, first: Value, *others: Value) -> Value:
        parts = [x for x in (first, *others) if 0 not in x.shape] or [first]
        leader = next((x for x in parts if x.channel_axis is not None), parts[0])
        axis = leader.axis(self.axis)
        if len({(x.rank, resized(x.shape, [axis], [0])) for x in parts}) > 1:
            if len({any(map(holds_samples, x.shape)) for x in parts}) > 1:
                raise NeedsExactBatchError
            shapes = " and ".join(dict.fromkeys(shape_text(x.shape) for x in parts))
            raise Error(f"shapes {shapes} may differ only on axis {axis}. Check strides and padding.")
        for x in parts:
            x.keep_samples_apart(axis)
        whole = resized(leader.shape, [axis], [sum(x.shape[axis] for x in parts)])
        return Value.of(self, parts, whole, [axis], leader.channel_axis) if parts[1:] else leader

    def fold(self, value: Value, *arrays: Numbers) -> Numbers:
        return np.concatenate(arrays, value.axes[0])

    def lower(self, context: Context, value: Value) -> Tensor:
        return context.graph.apply(shape.Concat(value.axes[0]), *context.inputs(value))


class Pad(Resampling):
    """As `numpy.pad`. `amounts` lists what goes before each axis, then after. Less than 0 crops."""

    amounts: tuple[Annotated[int, Field(ge=-(1 << 24), le=1 << 24)], ...]
    axes: SomeAxes = "0:"
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant"

    def bind(self, x: Value, filler: Value) -> Value:
        given = x.some_axes(self.axes)
        if len(self.amounts) != 2 * len(given):
            raise Error(f"it has {len(self.amounts)} amounts for {len(given)} axes of {shape_text(x.shape)}")
        sides = {axis: self.amounts[index :: len(given)] for index, axis in enumerate(given)}
        if not (sides := {axis: both for axis, both in sides.items() if any(both)}):
            return x
        x.keep_samples_apart(*sides)
        sizes = [x.shape[axis] + sum(both) for axis, both in sides.items()]
        for axis, both in sides.items():
            check_table(x.shape[axis] + sum(min(amount, 0) for amount in both))
            check_table(x.shape[axis] + sum(both))
        amounts = tuple(both[end] for end in (0, 1) for both in sides.values())
        bound = BoundPad(
            amounts=amounts, mode=self.mode, filler=float(np.float32(known_array(filler).item()))
        )
        return Value.of(bound, [x], resized(x.shape, [*sides], sizes), [*sides], x.channel_axis)


class BoundPad(Resampling):
    amounts: tuple[int, ...]
    mode: str
    filler: float

    def table(self, index: int, old: int, new: int) -> Table:
        before, after = self.amounts[index :: len(self.amounts) // 2]
        # Counting from 1 leaves the zeros of constant padding outside the axis.
        kept = np.arange(max(-before, 0), old + min(after, 0)) + 1
        return Table.of(np.pad(kept, (max(before, 0), max(after, 0)), cast("Any", self.mode)) - 1, old)

    def lower(self, context: Context, value: Value) -> Tensor:
        graph, x = context.graph, context.tensor(value.inputs[0])
        for axis, table in self.tables(value):
            x = resample(graph, x, axis, table)
            if self.mode == "constant" and self.filler:
                is_inside = State(table.weights.reshape(-1, *[1] * (value.rank - axis - 1)))
                x = elementwise.apply(
                    graph, "where", graph.state(is_inside), x, graph.state(State([self.filler]))
                )
        return x


class Gather(Primitive):
    """(x, places), as PyTorch's: each element of `places` picks one of x along the axis."""

    broadcasts: ClassVar[bool] = False

    axis: int

    def bind(self, x: Value, places: Value) -> Value:
        axis = x.axis(self.axis)
        others = [other for other in range(x.rank) if other != axis]
        if places.rank != x.rank or any(places.shape[other] > x.shape[other] for other in others):
            raise Error(
                f"the index {shape_text(places.shape)} needs the axes of {shape_text(x.shape)}, none longer "
                "but the one that it picks along. For labels (N,), pass labels[:, None]."
            )
        if not holds_samples(places.shape[axis]) and places.shape[axis] > gather.MOST_PICKS:
            raise Error(f"it picks at most {gather.MOST_PICKS:,} values along an axis")
        for other in others:
            x = sliced(x, other, range(places.shape[other]))
        x.keep_samples_apart(axis)
        places.keep_samples_apart(axis)
        return Value.of(
            self, [x, Indices(count=x.shape[axis]).bind(places)], places.shape, [axis], x.channel_axis
        )

    def orders(self, value: Value, found: Sequence[Order], channels_first: bool) -> Sequence[Order]:
        return [found[0] if channels_first else with_last(found[0], value.axes[0])] * 2

    def lower(self, context: Context, value: Value) -> Tensor:
        return context.graph.apply(gather.Gather(), *context.inputs(value))


class Indices(Primitive):
    """Says that its input holds whole numbers below `count`, or `ignored`. A trainer checks such targets."""

    count: Annotated[int, Field(ge=1)]
    ignored: int | None = None

    def bind(self, x: Value) -> Value:
        return Value.of(self, [x], x.shape)

    def lower(self, context: Context, value: Value) -> Tensor:
        return context.tensor(value.inputs[0])


class OneHot(Primitive):
    """Adds a last axis."""

    classes: Count

    def bind(self, x: Value) -> Value:
        labels = reshaped(Indices(count=self.classes).bind(x), (*x.shape, 1))
        return apply("equal", labels, Value.constant(np.arange(self.classes, dtype=np.float32)))
