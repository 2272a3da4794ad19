"""The layout pass: it decides in which order each tensor's axes are stored, and so which transposes remain.

A permutation only changes how a tensor is read. Data moves when a primitive wants an order that its input
does not have. The engine wants the channels last, and an ONNX export wants them first; either way a
convolutional network then pays once at its input and, if that is an image, once at its output.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from operator import mul
from typing import NamedTuple

from gpuconv.graph import Shape
from gpuconv.primitives.base import Order, Value, plain_order
from gpuconv.primitives.elementwise import samples_first
from gpuconv.primitives.rearranging import Channels, Permute, Reshape
from gpuconv.primitives.weights import Weights


class Placed(NamedTuple):
    stored: Value
    """A Value whose own axes are in the stored order."""
    order: Order


class Layout:
    def __init__(self, channels_first: bool) -> None:
        self._channels_first = channels_first
        self._placed: dict[Value, Placed] = {}
        self._moved: dict[tuple[Value, Order], Value] = {}

    def place(self, value: Value) -> Placed:
        if value not in self._placed:
            self._placed[value] = self._place(value)
        return self._placed[value]

    def arranged(self, value: Value, order: Order) -> Value:
        """Stored in this order. All who ask for it share one copy."""
        stored, found = self.place(value)
        permutation = tuple(map(found.index, order))
        if (stored, permutation) not in self._moved:
            self._moved[stored, permutation] = _permuted(stored, permutation)
        return self._moved[stored, permutation]

    def _place(self, value: Value) -> Placed:
        primitive = value.primitive
        if isinstance(value.source, Weights) and not self._channels_first:
            order = value.source.order
            return Placed(replace(value, shape=_stored(value.shape, order)), order)
        if value.is_known or not value.inputs:
            return Placed(value, plain_order(value))
        x = value.inputs[0]
        if isinstance(primitive, Permute):
            return Placed(self.place(x).stored, tuple(map(value.axes.index, self.place(x).order)))
        if isinstance(primitive, Reshape):
            return self._reshaped(value)
        if isinstance(primitive, Channels):
            # A picture turns at once, so that the maps before the first window are pictures too.
            is_input = (
                value.rank == 4
                and value.channel_axis is not None
                and not x.inputs
                and not self._channels_first
            )
            order = self._image_order(value) if is_input else self.place(x).order
            return Placed(self.arranged(x, order), order)
        orders = primitive.orders(
            value, [self.place(part).order for part in value.inputs], self._channels_first
        )
        inputs, order = tuple(map(self.arranged, value.inputs, orders)), orders[0]
        stored = Value(primitive, inputs, _stored(value.shape, order), tuple(map(order.index, value.axes)))
        return Placed(stored, order)

    def _image_order(self, value: Value) -> Order:
        spatial = value.some_axes("spatial")
        return (0, value.channels, *spatial) if self._channels_first else (0, *spatial, value.channels)

    def _reshaped(self, value: Value) -> Placed:
        """Each run of axes is regrouped where it lies, so data moves only if a run is not in one piece."""
        [x] = value.inputs
        found = (
            samples_first(x, self.place(x).order) if x.shape[:1] == value.shape[:1] else self.place(x).order
        )
        runs = sorted(_runs(x.shape, value.shape), key=lambda run: min(map(found.index, run[0])))
        wanted = [axis for sources, _ in runs for axis in sources]
        if wanted != [axis for axis in found if axis in wanted]:
            found = (*(axis for axis in found if axis not in wanted), *wanted)
        source = self.arranged(x, found)

        # Axes of size 1 can go anywhere. It is best if the last size stays, which makes the reshape a view.
        placed = [axis for _, targets in runs for axis in targets]
        units = [axis for axis in range(value.rank) if axis not in placed]
        first = [0] if (value.rank and [*placed[:1], 0].index(0) == 0) or 0 in units else []
        offered = [plain_order(value), (*first, *(axis for axis in (*units, *placed) if axis not in first))]
        if value.channel_axis is not None:
            offered.insert(0, self._image_order(value))
        fitting = [order for order in offered if [axis for axis in order if axis in placed] == placed]
        order = max(
            fitting,
            key=lambda order: self._channels_first or _stored(value.shape, order)[-1:] == source.shape[-1:],
        )
        return Placed(_reshaped(source, _stored(value.shape, order)), order)


def _stored(shape: Shape, order: Sequence[int]) -> Shape:
    return tuple(shape[axis] for axis in order)


def _runs(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Pairs of old and new axes that hold the same values. Axes of size 1 are left out."""
    sources, targets = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (old, new))
    before, after = (
        [1, *accumulate(_stored(shape, axes), mul)] for shape, axes in ((old, sources), (new, targets))
    )
    cuts = [(before.index(count), after.index(count)) for count in before if count in after]
    return [(sources[a:b], targets[c:d]) for (a, c), (b, d) in pairwise(cuts)]


def _reshaped(x: Value, shape: Shape) -> Value:
    if isinstance(x.primitive, Reshape) and shape != x.shape:
        [x] = x.inputs
    return x if shape == x.shape else Value(Reshape(), (x,), shape)


def _permuted(x: Value, permutation: Order) -> Value:
    shape = _stored(x.shape, permutation)
    if shape == x.shape and permutation == plain_order(x):
        return x
    if isinstance(x.primitive, Permute):
        return _permuted(x.inputs[0], _stored(x.axes, permutation))
    moving = [axis for axis in permutation if x.shape[axis] > 1]
    return _reshaped(x, shape) if moving == sorted(moving) else Value(Permute(), (x,), shape, permutation)
