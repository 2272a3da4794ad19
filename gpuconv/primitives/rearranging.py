"""The primitives that regroup, reorder or repeat a tensor's values."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from gpuconv.errors import Error
from gpuconv.graph import Tensor
from gpuconv.ops.elementwise import broadcast
from gpuconv.ops.shape import transpose
from gpuconv.primitives.base import Context, Count, Numbers, OneAxis, Primitive, Value
from gpuconv.primitives.sizes import (
    BATCH,
    NeedsExactBatchError,
    batch_axis,
    broadcast_shapes,
    check_shape,
    holds_samples,
    resized,
    shape_text,
)


class Identity(Primitive):
    def bind(self, x: Value) -> Value:
        return x


class Reshape(Primitive):
    """One size may be -1, and takes what is left."""

    shape: tuple[int, ...] = ()
    zero_copies: bool = False
    """A size of 0 stands for the input's on that axis, as in ONNX and Caffe."""
    declared_batch: int | None = None
    """A file's own batch size, which on axis 0 stands for any."""

    def bind(self, x: Value) -> Value:
        sizes = [
            x.shape[x.axis(axis)] if self.zero_copies and not size else size
            for axis, size in enumerate(self.shape)
        ]
        if sizes[:1] == [self.declared_batch] and x.shape[:1] == (BATCH,):
            sizes[0] = BATCH
        total, part = math.prod(x.shape), math.prod(size for size in sizes if size != -1)
        if sizes.count(-1) == 1 and part > 0 and total % part == 0:
            sizes[sizes.index(-1)] = total // part
        if min(sizes, default=0) >= 0 and math.prod(sizes) == total:
            return reshaped(x, sizes)
        if holds_samples(total) != holds_samples(part):
            raise NeedsExactBatchError
        raise Error(
            f"{shape_text(x.shape)} cannot be reshaped to {shape_text(sizes)}. "
            "Correct the shape, or use the input size that the model was made for."
        )

    def fold(self, value: Value, x: Numbers) -> Numbers:
        return x.reshape(value.shape)

    def lower(self, context: Context, value: Value) -> Tensor:
        [x] = value.inputs
        return _rearranged(context, x, value) if isinstance(x.primitive, Permute) else context.tensor(x)


class Permute(Primitive):
    order: tuple[int, ...] | Literal["reversed", "channels_last"] = ()

    def bind(self, x: Value) -> Value:
        if self.order == "channels_last":
            return permuted(x, (*range(x.channels), *range(x.channels + 1, x.rank), x.axis("channels")))
        order = tuple(range(x.rank))[::-1] if self.order == "reversed" else x.some_axes(self.order)
        if len(order) != x.rank:
            raise Error(f"it orders {len(order)} axes, but its input has shape {shape_text(x.shape)}")
        return permuted(x, order)

    def fold(self, value: Value, x: Numbers) -> Numbers:
        return x.transpose(value.axes)

    def lower(self, context: Context, value: Value) -> Tensor:
        return _rearranged(context, value, value)


def _rearranged(context: Context, permutation: Value, result: Value) -> Tensor:
    """One kernel does a permutation together with the reshapes on either side of it."""
    [view] = permutation.inputs
    x = (
        view.inputs[0]
        if isinstance(view.primitive, Reshape)
        and context.shape(view)[-1] != context.shape(view.inputs[0])[-1]
        else view
    )
    return transpose(
        context.graph, context.tensor(x), permutation.axes, context.shape(result), context.shape(view)
    )


class Expand(Primitive):
    """Broadcasts against `shape`, in which -1 is as good as 1."""

    shape: tuple[int, ...] = ()

    def bind(self, x: Value) -> Value:
        if min(self.shape, default=0) < -1:
            raise Error(f"{list(self.shape)} is not a shape")
        return expanded(x, broadcast_shapes(x.shape, tuple(map(abs, self.shape))))

    def fold(self, value: Value, x: Numbers) -> Numbers:
        return np.broadcast_to(x, value.shape)

    def lower(self, context: Context, value: Value) -> Tensor:
        return broadcast(context.graph, context.inputs(value)[0], context.shape(value))


class Channels(Primitive):
    """Says which axis holds the channels."""

    axis: int
    is_hint: bool = False
    """It then counts only for a tensor of three axes or more that does not know better."""
    only_rank: int | None = None
    """A tensor of any other rank then has no known channels."""

    def bind(self, x: Value) -> Value:
        if self.only_rank not in {None, x.rank}:
            return Value.of(self, [x], x.shape)
        if self.is_hint and (x.rank < 3 or x.channel_axis is not None):
            return x
        return (
            x if x.channel_axis == x.axis(self.axis) else Value.of(self, [x], x.shape, (), x.axis(self.axis))
        )

    def lower(self, context: Context, value: Value) -> Tensor:
        return context.tensor(value.inputs[0])


def reshaped(x: Value, shape: Sequence[int]) -> Value:
    shape = tuple(shape)
    if shape == x.shape:
        return x
    check_shape(shape)
    # Within its axis the batch must vary slowest, or there would be no telling which rows are real.
    if math.prod(x.shape[: batch_axis(x.shape)]) != math.prod(shape[: batch_axis(shape)]):
        raise NeedsExactBatchError
    channels = None
    if x.channel_axis is not None:
        # They stay known if they keep an axis to themselves.
        before, count = math.prod(x.shape[: x.channel_axis]), x.shape[x.channel_axis]
        alike = [
            axis for axis, size in enumerate(shape) if (math.prod(shape[:axis]), size) == (before, count)
        ]
        channels = next(reversed(alike) if x.channel_axis == x.rank - 1 else iter(alike), None)
    return Value.of(Reshape(), [x], shape, (), channels or None)


def permuted(x: Value, order: Sequence[int]) -> Value:
    order = tuple(order)
    if order == tuple(range(x.rank)):
        return x
    channels = None if x.channel_axis is None else order.index(x.channel_axis)
    return Value.of(Permute(), [x], [x.shape[axis] for axis in order], order, channels or None)


def lifted(x: Value, rank: int) -> Value:
    """With the leading axes of size 1 that broadcasting adds."""
    return reshaped(x, (1,) * (rank - x.rank) + x.shape)


def expanded(x: Value, shape: Sequence[int]) -> Value:
    x = lifted(x, len(shape))
    return x if x.shape == tuple(shape) else Value.of(Expand(), [x], shape, (), x.channel_axis)


def channels_to(x: Value, axis: int) -> Value:
    order = [other for other in range(x.rank) if other != x.channels]
    return permuted(x, [*order[:axis], x.channels, *order[axis:]])


def expect_maps(x: Value, spatial: int) -> None:
    if x.rank == spatial + 2:
        return
    what = {1: "signals (N, L, C)", 2: "images (N, H, W, C)"}.get(spatial, f"{spatial + 2} axes")
    remedy = "Reshape the input."
    if x.rank == 2:
        remedy = "Put it before Flatten or GlobalAvgPool, or reshape the input."
    elif (x.rank, spatial) == (3, 2):
        remedy = "For grey images pass x[..., None]; for a single image, x[None]."
    raise Error(f"it takes {what}, but its input has shape {shape_text(x.shape)}. {remedy}")


def expect_channels(x: Value, count: int, argument: str, axis: OneAxis = "channels") -> None:
    if (found := x.shape[x.axis(axis)]) == count:
        return
    x.keep_samples_apart(x.axis(axis))
    remedy = f"Change {argument} to match {found}, or change what comes before."
    if x.rank in {3, 4} and x.shape[1] == count and x.channel_axis is None:
        order = "0, 2, 3, 1" if x.rank == 4 else "0, 2, 1"
        remedy = f"It looks channels-first, but gpuconv is channels-last: pass x.transpose({order})."
    raise Error(f"it takes {count} channels, but its input {shape_text(x.shape)} has {found}. {remedy}")


class Transpose(Primitive):
    """Swaps two axes."""

    axes: tuple[int, int]

    def bind(self, x: Value) -> Value:
        first, second = map(x.axis, self.axes)
        return permuted(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.rank)])


class Squeeze(Primitive):
    """Drops those of `axes`, or of all, that have size 1."""

    axes: tuple[int, ...] | None = None

    def bind(self, x: Value) -> Value:
        axes = range(x.rank) if self.axes is None else x.some_axes(self.axes)
        # The batch would be dropped too, if it were of one sample.
        x.keep_samples_apart(*axes)
        return reshaped(x, [size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes])


class Unsqueeze(Primitive):
    """`axes` are places in the result."""

    axes: tuple[int, ...]

    def bind(self, x: Value) -> Value:
        result, sizes = replace(x, shape=(1,) * (x.rank + len(self.axes))), iter(x.shape)
        axes = result.some_axes(self.axes)
        return reshaped(x, [1 if axis in axes else next(sizes) for axis in range(result.rank)])


class Flatten(Primitive):
    """Merges the axes from `start` through `end`."""

    start: int = 0
    end: int = -1
    channels_first: bool = False
    """The axes are counted, and the values ordered, as if the channels were on axis 1."""

    def bind(self, x: Value) -> Value:
        if self.channels_first and (x.rank == 4 or x.channel_axis is not None):
            if x.channel_axis is None and x.shape[1] in {1, 3} and min(x.shape[2:]) > 4:
                raise Error(
                    f"its input {shape_text(x.shape)} looks channels-first, but gpuconv is channels-last. "
                    "Pass x.transpose(0, 2, 3, 1), or set model.channels_first = True. "
                    "x.flatten(1) keeps any order."
                )
            x = channels_to(x, 1)
        x = lifted(x, 1)
        start, stop = x.axis(self.start), x.axis(self.end) + 1
        if start >= stop:
            raise Error(f"its first axis, {self.start}, comes after its last, {self.end}")
        return reshaped(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


class AsMatrix(Primitive):
    """ONNX's Flatten: the axes before `axis` become the rows, and the others the columns."""

    axis: int

    def bind(self, x: Value) -> Value:
        axis = x.rank if self.axis == x.rank else x.axis(self.axis)
        return reshaped(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


class Tile(Primitive):
    repeats: tuple[int, ...]

    def bind(self, x: Value) -> Value:
        if len(self.repeats) < x.rank or min(self.repeats, default=1) < 1:
            raise Error(
                f"{list(self.repeats)} is not a number of repeats for each axis of {shape_text(x.shape)}"
            )
        x = lifted(x, len(self.repeats))
        for axis, count in enumerate(self.repeats):
            before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            if count > 1 and size == 1:
                x = expanded(x, (*before, count, *after))
            elif count > 1:
                repeated = expanded(reshaped(x, (*before, 1, size, *after)), (*before, count, size, *after))
                x = reshaped(repeated, (*before, count * size, *after))
        return x


class PerChannel(Primitive):
    """(values, x): one value, or one for each of x's channels, shaped to broadcast against x."""

    argument: str = "its size"
    """What an error tells the user to change."""

    def bind(self, values: Value, x: Value) -> Value:
        if (count := math.prod(values.shape)) == 1:
            return reshaped(values, (1,) * x.rank)
        expect_channels(x, count, self.argument)
        return reshaped(values, resized((1,) * x.rank, [x.channels], [count]))


class PixelShuffle(Primitive):
    """Moves groups of factor x factor channels into blocks of pixels or, if `inverse`, back."""

    factor: Count
    inverse: bool = False
    blocks_first: bool = False
    """The place in the block varies slower than the channel. That is ONNX's DCR, and PyTorch's is CRD."""

    def bind(self, x: Value) -> Value:
        expect_maps(x, 2)
        place, side, x = x.channels, self.factor, channels_to(x, 1)
        batch, channels, height, width = x.shape
        if (height % side or width % side) if self.inverse else channels % side**2:
            what = "height and width" if self.inverse else "channels"
            raise Error(f"the {what} of its input are not a multiple of {side if self.inverse else side**2}")
        if self.inverse:
            split = reshaped(x, (batch, channels, height // side, side, width // side, side))
            moved = permuted(split, (0, 3, 5, 1, 2, 4) if self.blocks_first else (0, 1, 3, 5, 2, 4))
            y = reshaped(moved, (batch, channels * side**2, height // side, width // side))
        else:
            groups = (
                (side, side, channels // side**2) if self.blocks_first else (channels // side**2, side, side)
            )
            split = reshaped(x, (batch, *groups, height, width))
            moved = permuted(split, (0, 3, 4, 1, 5, 2) if self.blocks_first else (0, 1, 4, 2, 5, 3))
            y = reshaped(moved, (batch, channels // side**2, height * side, width * side))
        return channels_to(Channels(axis=1).bind(y), place)


class EachSample(Primitive):
    """(N, ...) -> (1, ...). Until AllSamples, the program is for one sample, and runs once for each."""

    def bind(self, x: Value) -> Value:
        return x if x.shape[x.axis(0)] == 1 else Value.of(self, [x], (1, *x.shape[1:]), (), x.channel_axis)


class AllSamples(Primitive):
    """(y, x): y (1, ...) -> (N, ...), where x is what EachSample took."""

    def bind(self, y: Value, x: Value) -> Value:
        if (count := x.shape[x.axis(0)]) == 1:
            return y
        if y.shape[:1] != (1,):
            error = NeedsExactBatchError if holds_samples(count) else Error
            raise error(f"the model's file is for a batch of 1, and gives {y.shape} for it. Pass one sample.")
        return Value.of(self, [y], (count, *y.shape[1:]), (), y.channel_axis)
