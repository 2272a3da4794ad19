"""From a program's bound Values to a graph for one batch size."""

from collections.abc import Mapping
from typing import NamedTuple

from gpuconv.arguments import blame
from gpuconv.graph import Array, Graph, Shape, Tensor
from gpuconv.ops.shape import reshape
from gpuconv.primitives.base import Context, Order, Value, plain_order, with_last
from gpuconv.primitives.sizes import at_batch, batch_axis
from gpuconv.program.layout import Layout
from gpuconv.program.recording import Recorder
from gpuconv.program.vectorising import Vectoriser


class Readout(NamedTuple):
    """A tensor, and the array that a user gets of it."""

    tensor: Tensor
    shape: Shape
    """The array's, with a symbolic batch."""
    stored_shape: Shape
    axes: Order

    def array(self, stored: Array) -> Array:
        return stored.reshape(self.stored_shape).transpose(self.axes)


class Lowering:
    def __init__(
        self, recorder: Recorder, inputs: Mapping[int, Tensor], graph: Graph, batch: int, training: bool
    ) -> None:
        """`inputs` has the tensor for the number of each input."""
        self.graph, self._values, self._scopes = graph, recorder.values, recorder.scopes
        is_padded = any(batch_axis(recorder.value(number).shape) is not None for number in inputs)
        self._context = context = Context(graph, batch, training, is_padded)
        self._vectorised, self._layout = Vectoriser(), Layout(channels_first=False)
        for number, x in inputs.items():
            context.tensors[recorder.value(number)] = reshape(graph, x, context.shape(recorder.value(number)))
        for number, value in enumerate(recorder.values):
            if value is not None and not value.is_known:
                self.stored(number)

    def stored(self, number: int) -> Tensor:
        """As the layers after it read it. Images are channels-last."""
        return self._tensor(number, self._layout.place(self._value(number)).stored)

    def output(self, number: int) -> Readout:
        """With its axes in their logical order."""
        value = self._value(number)
        tensor = self._tensor(number, self._layout.arranged(value, plain_order(value)))
        return Readout(tensor, value.shape, at_batch(value.shape, self._context.batch), plain_order(value))

    def feature(self, number: int) -> Readout:
        """Nothing more is computed for it. Its array has the channels last, where they are known."""
        value = self._value(number)
        stored, order = self._layout.place(value)
        shown = (
            plain_order(value)
            if value.channel_axis is None
            else with_last(plain_order(value), value.channel_axis)
        )
        shape, axes = tuple(value.shape[axis] for axis in shown), tuple(map(order.index, shown))
        return Readout(self.stored(number), shape, at_batch(stored.shape, self._context.batch), axes)

    def _value(self, number: int) -> Value:
        value = self._values[number]
        assert value is not None
        return self._vectorised(value)

    def _tensor(self, number: int, stored: Value) -> Tensor:
        self.graph.layer = self._scopes[number] or "input"
        with blame(f"layer '{self.graph.layer}'"):
            return self._context.tensor(stored)
