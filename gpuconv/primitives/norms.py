"""The primitives that normalise. Those without running statistics leave any weight and bias to the layer."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from gpuconv.errors import Error
from gpuconv.graph import Tensor
from gpuconv.ops import elementwise, rows
from gpuconv.ops.norm import batch_norm
from gpuconv.ops.resample import Table, check_table, resample
from gpuconv.primitives.base import Context, Count, Order, Real, SomeAxes, Value
from gpuconv.primitives.elementwise import apply
from gpuconv.primitives.rearranging import expanded, expect_channels, reshaped
from gpuconv.primitives.reductions import AlongRows, mean
from gpuconv.primitives.sizes import shape_text
from gpuconv.primitives.weights import Weights
from gpuconv.primitives.windows import OverMaps, spatial_sizes

Epsilon = Annotated[float, Field(ge=0, le=3e38)]


class BatchNorm(OverMaps):
    """(x, running mean, running variance, weight, bias). Training takes the batch's statistics, and moves
    the running ones towards them, unless they are frozen."""

    eps: Epsilon
    momentum: Annotated[float, Field(ge=0, le=1)]
    weight_total: Annotated[float, Field(ge=0, le=3e38)] | None = None
    """With it, the running statistics are Caffe's weighted means."""

    def bind(self, x: Value, mean: Value, variance: Value, weight: Value, bias: Value) -> Value:
        if len({part.shape for part in (mean, variance, weight, bias)}) > 1 or mean.rank != 1:
            raise Error("its statistics, weight and bias must each have one value for each channel")
        expect_channels(x, mean.shape[0], "num_features")
        return self.bound([x, mean, variance, weight, bias], [mean.shape[0], *spatial_sizes(x)])

    def lower(self, context: Context, value: Value) -> Tensor:
        x, *running, weight, bias = context.inputs(value)
        sources = [statistic.source for statistic in value.inputs[1:3]]
        if not context.training or not all(isinstance(part, Weights) and not part.frozen for part in sources):
            return batch_norm(context.graph, x, running, (weight, bias), self.eps, None)
        x = context.by_sample(value.inputs[0])
        if x.shape[0] != context.batch:
            raise Error("in training, it needs the same number of values from each sample of the batch")
        if x.rows == 1:
            raise Error(
                "in training, it needs more than one value for each channel, but has one sample of "
                f"{shape_text(value.shape)}. Use a larger batch, freeze the layer, or use nn.GroupNorm."
            )
        return batch_norm(
            context.graph, x, running, (weight, bias), self.eps, self.momentum, self.weight_total
        )


class Standardize(AlongRows):
    """Mean 0 and variance 1 over `axes`: layer norm, and with "spatial" instance norm."""

    axes: SomeAxes
    eps: Epsilon
    groups: Count | None = None
    """The channels are cut into so many groups, and each shares its statistics: group norm."""

    def bind(self, x: Value) -> Value:
        axes = x.some_axes(self.axes)
        if self.groups is None and len(axes) == 1 and self.axes != "spatial":
            x.keep_samples_apart(*axes)
            return Value.of(self, [x], x.shape, axes, x.channel_axis)
        if self.groups is None and not axes:
            raise Error(f"it takes signals or images, but its input has shape {shape_text(x.shape)}")
        centred = apply("subtract", x, self._mean(x, axes))
        variance = self._mean(apply("square", centred), axes)
        return apply("multiply", centred, apply("rsqrt", apply("add", variance, self.eps)))

    def _mean(self, x: Value, axes: Sequence[int]) -> Value:
        """Only each channel's mean is regrouped, so the maps themselves never move."""
        means, axis = mean(x, axes), x.axis("channels")
        if self.groups is None:
            return means
        if x.shape[axis] % self.groups:
            raise Error(f"{self.groups} groups do not divide {x.shape[axis]} channels")
        shape = (*means.shape[:axis], self.groups, x.shape[axis] // self.groups, *means.shape[axis + 1 :])
        return reshaped(expanded(mean(reshaped(means, shape), [axis + 1]), shape), means.shape)

    def orders(self, value: Value, found: Sequence[Order], channels_first: bool) -> Sequence[Order]:
        """ONNX's operator also works along the last axis."""
        return super().orders(value, found, channels_first=False)

    def lower(self, context: Context, value: Value) -> Tensor:
        return context.graph.apply(rows.LayerNorm(self.eps), *context.inputs(value))


class LocalResponse(OverMaps):
    """x / (k + alpha * the mean square of `size` neighbouring channels) ** beta."""

    size: Count
    alpha: Real
    beta: Real
    k: Real

    def bind(self, x: Value) -> Value:
        check_table(channels := x.shape[x.axis("channels")], self.size)
        return self.bound([x], [channels, *spatial_sizes(x)], makes_channels=False)

    def neighbours(self, channels: int) -> Table:
        places = np.add.outer(np.arange(self.size) - self.size // 2, np.arange(channels))
        return Table.of(places, channels, 1 / self.size)

    def lower(self, context: Context, value: Value) -> Tensor:
        graph, [x] = context.graph, context.inputs(value)
        energy = resample(
            graph, elementwise.apply(graph, "square", x), value.axes[0], self.neighbours(x.channels)
        )
        base = elementwise.apply(
            graph, "add", elementwise.apply(graph, "multiply", energy, self.alpha), self.k
        )
        return elementwise.apply(graph, "multiply", x, elementwise.apply(graph, "pow", base, -self.beta))
