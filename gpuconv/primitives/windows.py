"""The primitives that slide a window over signals, images or volumes. They follow the channels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gpuconv.errors import Error
from gpuconv.graph import State, Tensor, ceil_div
from gpuconv.ops import conv, elementwise, maxout, pool
from gpuconv.ops.resample import Table, check_table
from gpuconv.ops.shape import reshape
from gpuconv.ops.window import Axis, Window
from gpuconv.primitives.base import Context, Count, Order, Primitive, Value, plain_order
from gpuconv.primitives.rearranging import expect_channels, expect_maps
from gpuconv.primitives.reductions import mean
from gpuconv.primitives.selecting import Resampling
from gpuconv.primitives.sizes import resized, shape_text

Amounts = tuple[Annotated[int, Field(ge=0, le=1 << 24)], ...]
Padding = Amounts | Literal["same_upper", "same_lower"]
"""What goes before each axis and then what goes after; or as much as gives size / stride positions, with an
odd one at the end or at the start."""

# A transposed convolution compiles a kernel for each position within its stride.
MOST_PHASES = 64 * 64


def halves(total: int, rule: str) -> tuple[int, int]:
    before = total - total // 2 if rule == "same_lower" else total // 2
    return before, total - before


class OverMaps(Primitive):
    """Its Value's axes are the channels and then the spatial ones. Further inputs are weights."""

    operands: ClassVar[int | None] = 1

    def bound(self, inputs: Sequence[Value], sizes: Sequence[int], makes_channels: bool = True) -> Value:
        """`sizes` are the result's, on those axes."""
        x = inputs[0]
        if x.rank < 2:
            raise Error(f"it takes a batch with channels, but its input has shape {shape_text(x.shape)}")
        axes = (x.channels, *x.some_axes("spatial"))
        x.keep_samples_apart(*axes)
        for weights in inputs[1:]:
            weights.keep_samples_apart(*range(weights.rank))
        return Value.of(
            self,
            inputs,
            resized(x.shape, axes, sizes),
            axes,
            x.channels if makes_channels else x.channel_axis,
        )

    def orders(self, value: Value, found: Sequence[Order], channels_first: bool) -> Sequence[Order]:
        channels, *spatial = value.axes
        if channels_first:
            return [(0, channels, *spatial), *map(plain_order, value.inputs[1:])]
        return [(0, *spatial, channels), *(filter_order(weights.rank) for weights in value.inputs[1:])]


def filter_order(rank: int) -> Order:
    """From PyTorch's (outputs, inputs, KH, KW) to the kernels' (KH, KW, inputs, outputs)."""
    return (*range(2, rank), *range(min(rank, 2))[::-1])


def spatial_sizes(x: Value) -> list[int]:
    return [x.shape[axis] for axis in x.some_axes("spatial")]


class Sliding(OverMaps):
    kernel: Annotated[tuple[Count, ...], Field(min_length=1, max_length=3)]
    stride: tuple[Count, ...]
    dilation: tuple[Count, ...]
    padding: Padding

    def slides(self, value: Value) -> list[Axis]:
        """The window along each spatial axis of a Value of this primitive."""
        return self._slides([value.inputs[0].shape[axis] for axis in value.axes[1:]])

    def _slides(self, sizes: Sequence[int]) -> list[Axis]:
        count = len(self.kernel)
        padded = count if isinstance(self.padding, str) else len(self.padding) / 2
        if not count == len(self.stride) == len(self.dilation) == padded:
            raise Error("its kernel, stride, dilation and padding are not for one number of axes")
        return [
            self._padded(
                Axis(self.kernel[index], self.stride[index], dilation=self.dilation[index]), index, size
            )
            for index, size in enumerate(sizes)
        ]

    def _padded(self, bare: Axis, index: int, size: int) -> Axis:
        if isinstance(self.padding, str):
            reach = (ceil_div(size, bare.stride) - 1) * bare.stride + bare.span
            before, after = halves(max(0, reach - size), self.padding)
        else:
            before, after = self.padding[index :: len(self.kernel)]
        return replace(bare, before=before, after=after)

    def _positions(self, x: Value) -> list[int]:
        expect_maps(x, len(self.kernel))
        x.keep_samples_apart(*range(1, x.rank))
        slides = self._slides(sizes := spatial_sizes(x))
        if min(positions := [slide.positions(size) for slide, size in zip(slides, sizes, strict=True)]) < 1:
            window, given = ("x".join(map(str, part)) for part in ([slide.span for slide in slides], sizes))
            raise Error(
                f"its {window} window does not fit the {given} input. "
                "Use larger images, more padding, a smaller kernel or fewer strides before it."
            )
        return positions


def _as_plane(slides: Sequence[Axis], sizes: Sequence[int]) -> tuple[Window, tuple[int, int]]:
    """A signal is an image of one row."""
    return Window(*[Axis(), *slides][-2:]), ([1, *sizes][-2], sizes[-1])


class _Filtering(Sliding):
    """(x, weight[, bias]), with PyTorch's shapes."""

    groups: Count = 1

    def _check(self, weight: Value, bias: Sequence[Value], outputs: int) -> None:
        fits = weight.shape[2:] == self.kernel and len(self.kernel) < 3 and weight.shape[0] % self.groups == 0
        if not fits or [x.shape for x in bias] not in ([], [(outputs,)]):
            raise Error(f"its weights of shape {weight.shape} do not suit its kernel, its groups or its bias")

    def _filtered(
        self, context: Context, value: Value, kind: type[conv.ConvOp], sizes: Sequence[int]
    ) -> Tensor:
        graph, (x, weight, *bias) = context.graph, context.inputs(value)
        channels = weight.shape[-2], weight.channels // self.groups
        geometry = conv.Geometry(*_as_plane(self.slides(value), sizes), self.groups, *channels)
        maps = conv.apply_by_group(graph, kind(geometry, context.shape(value)), x, weight)
        return elementwise.apply(graph, "add", maps, *bias) if bias else maps


class Conv(_Filtering):
    def bind(self, x: Value, weight: Value, *bias: Value) -> Value:
        self._check(weight, bias, weight.shape[0])
        expect_maps(x, len(self.kernel))
        expect_channels(x, weight.shape[1] * self.groups, "in_channels")
        return self.bound([x, weight, *bias], [weight.shape[0], *self._positions(x)])

    def lower(self, context: Context, value: Value) -> Tensor:
        return self._filtered(context, value, conv.Conv, value.inputs[0].shape[1:-1])


class ConvTranspose(_Filtering):
    """Its `slides` are those of the convolution that it is the transpose of."""

    output_padding: Amounts

    def bind(self, x: Value, weight: Value, *bias: Value) -> Value:
        self._check(weight, bias, outputs := weight.shape[1] * self.groups)
        expect_maps(x, len(self.kernel))
        expect_channels(x, weight.shape[0], "in_channels")
        if math.prod(self.stride) > MOST_PHASES:
            raise Error(
                f"stride={self.stride} spans more than {MOST_PHASES:,} pixels. Upsample in two steps."
            )
        x.keep_samples_apart(*range(1, x.rank))
        sizes = [
            (size - 1) * slide.stride + slide.span - slide.before - slide.after
            for size, slide in zip(spatial_sizes(x), self._slides(spatial_sizes(x)), strict=True)
        ]
        if min(sizes) < 1:
            raise Error(f"its padding leaves nothing of {shape_text(x.shape)}. Use less, or larger images.")
        return self.bound([x, weight, *bias], [outputs, *sizes])

    def _padded(self, bare: Axis, index: int, size: int) -> Axis:
        extra = self.output_padding[index]
        if isinstance(self.padding, str):
            before, after = halves(max(0, bare.span + extra - bare.stride), self.padding)
        else:
            before, after = self.padding[index :: len(self.kernel)]
        return replace(bare, before=before, after=after - extra)

    def lower(self, context: Context, value: Value) -> Tensor:
        return self._filtered(context, value, conv.ConvTranspose, value.shape[1:-1])


class Pool(Sliding):
    mode: Literal["max", "average", "sum"]
    ceil_mode: bool = False
    count_include_pad: bool = True

    def bind(self, x: Value) -> Value:
        positions = self._positions(x)
        for slide, count in zip(self._slides(spatial_sizes(x)), positions, strict=True):
            if slide.span > pool.LONGEST_SIDE:
                raise Error(
                    f"a pooling window may span at most {pool.LONGEST_SIDE:,} pixels. Pool in two steps."
                )
            if max(slide.before, slide.after) >= slide.span:
                raise Error("its padding must be smaller than the window, or some windows hold nothing")
            if slide.dilation > 1:
                check_table(count, slide.kernel)
        return self.bound([x], [x.shape[x.channels], *positions], makes_channels=False)

    def _padded(self, bare: Axis, index: int, size: int) -> Axis:
        return replace(super()._padded(bare, index, size), round_up=self.ceil_mode)

    def lower(self, context: Context, value: Value) -> Tensor:
        graph, [x], slides = context.graph, context.inputs(value), self.slides(value)
        batch, *sizes, channels = x.shape
        # The kernel counts only the taps of a window without gaps.
        sums = self.mode == "sum" or (self.mode == "average" and max(self.dilation) > 1)

        def over(maps: Tensor, shape: tuple[int, ...], window: Window) -> Tensor:
            op = pool.Pool(window, self.mode == "max", self.count_include_pad, divisor=int(sums))
            return pool.pool2d(graph, reshape(graph, maps, shape), op)

        window, plane = _as_plane(slides, sizes)
        y = over(x, (batch * math.prod(sizes[:-2]), *plane, channels), window)
        if len(slides) == 3:
            y = over(y, (batch, sizes[0], math.prod(y.shape[1:3]), channels), Window(slides[0]))
        y = reshape(graph, y, context.shape(value))
        for axis, (slide, size) in enumerate(
            zip(slides, sizes, strict=True) if sums and self.mode != "sum" else ()
        ):
            shares = 1 / counted_taps(slide, size, self.count_include_pad).reshape(
                -1, *[1] * (len(sizes) - axis)
            )
            y = elementwise.apply(graph, "multiply", y, graph.state(State(shares)))
        return y


def counted_taps(slide: Axis, size: int, with_padding: bool) -> NDArray[np.int64]:
    """How many taps of each window lie in the input, or in the input and its padding."""
    starts = np.arange(slide.positions(size)) * slide.stride - slide.before
    taps = np.add.outer(starts, np.arange(slide.kernel) * slide.dilation)
    low, high = (-slide.before, size + slide.after) if with_padding else (0, size)
    return np.asarray(((taps >= low) & (taps < high)).sum(axis=1).clip(1))


class AdaptiveAverage(Resampling):
    """PyTorch's adaptive average pooling. A size of None stays as it is."""

    sizes: Annotated[tuple[Count | None, ...], Field(min_length=1)]

    def bind(self, x: Value) -> Value:
        expect_maps(x, len(self.sizes))
        axes, olds = x.some_axes("spatial"), spatial_sizes(x)
        news = [new or old for new, old in zip(self.sizes, olds, strict=True)]
        if max(news) == 1:
            return mean(x, axes)
        x.keep_samples_apart(*axes)
        if not any(old % new for old, new in zip(olds, news, strict=True)):
            kernel, count = tuple(old // new for old, new in zip(olds, news, strict=True)), len(axes)
            return Pool(
                mode="average", kernel=kernel, stride=kernel, dilation=(1,) * count, padding=(0, 0) * count
            ).bind(x)
        for old, new in zip(olds, news, strict=True):
            check_table(new, old // new + 2)
        return Value.of(self, [x], resized(x.shape, axes, news), axes, x.channel_axis)

    def table(self, index: int, old: int, new: int) -> Table:
        starts, stops = np.arange(new) * old // new, -(np.arange(1, new + 1) * -old // new)
        places = starts + np.arange((stops - starts).max())[:, None]
        return Table.of(places, old, (places < stops) / (stops - starts))


class Maxout(OverMaps):
    """The maximum of each run of `pieces` consecutive channels."""

    pieces: Annotated[int, Field(ge=1, le=maxout.MOST_PIECES)]

    def bind(self, x: Value) -> Value:
        x.keep_samples_apart(x.axis("channels"))
        if (channels := x.shape[x.channels]) % self.pieces:
            raise Error(
                f"{channels} channels do not divide into units of {self.pieces} pieces. "
                f"Give the layer before it a multiple of {self.pieces} outputs."
            )
        return self.bound([x], [channels // self.pieces, *spatial_sizes(x)], makes_channels=False)

    def lower(self, context: Context, value: Value) -> Tensor:
        return context.graph.apply(maxout.Maxout(self.pieces), *context.inputs(value))
