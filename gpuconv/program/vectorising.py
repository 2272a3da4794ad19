"""Running what was written for a batch of one on each sample of a larger batch.

Between EachSample and AllSamples, a tensor (K, ...) becomes (N * K, ...). Most primitives never notice.
One that works along axis 0 gets the samples on an axis of their own for the moment.
"""

from dataclasses import replace

from gpuconv.primitives.base import Value
from gpuconv.primitives.rearranging import AllSamples, EachSample, Permute, Reshape, expanded, reshaped
from gpuconv.primitives.windows import OverMaps


class Vectoriser:
    def __init__(self) -> None:
        self._done: dict[Value, Value] = {}
        self._counts: dict[Value, int] = {}
        """The number of samples, for each Value that is one of many."""

    def __call__(self, value: Value) -> Value:
        if value not in self._done:
            self._done[value] = value if value.is_known or not value.inputs else self._vectorised(value)
        return self._done[value]

    def _vectorised(self, value: Value) -> Value:
        inputs = tuple(map(self, value.inputs))
        if isinstance(value.primitive, EachSample):
            self._counts[value] = inputs[0].shape[0]
            return inputs[0]
        if isinstance(value.primitive, AllSamples):
            return expanded(inputs[0], value.shape)
        if (count := next((self._counts[x] for x in value.inputs if x in self._counts), None)) is None:
            return value if inputs == value.inputs else replace(value, inputs=inputs)
        self._counts[value] = count
        merged = (count * (value.shape or (1,))[0], *value.shape[1:])
        if self._leaves_axis_zero(value):
            inputs = tuple(self._for_all(value, x, count) for x in inputs)
            return replace(value, inputs=inputs, shape=merged)
        apart = [
            self._for_all(value, reshaped(self(x), (count if x in self._counts else 1, *x.shape)), count)
            for x in value.inputs[: value.primitive.operands]
        ]
        axes = (*[0] * isinstance(value.primitive, Permute), *(axis + 1 for axis in value.axes))
        channels = None if value.channel_axis is None else value.channel_axis + 1
        result = replace(
            value,
            inputs=(*apart, *inputs[len(apart) :]),
            shape=(count, *value.shape),
            axes=axes,
            channel_axis=channels,
        )
        return reshaped(result, merged)

    def _leaves_axis_zero(self, value: Value) -> bool:
        if isinstance(value.primitive, Reshape | OverMaps):
            return True
        touched = value.axes[:1] if isinstance(value.primitive, Permute) else value.axes
        if not value.rank or (0 in touched) != isinstance(value.primitive, Permute):
            return False
        operands = value.inputs[: value.primitive.operands]
        return all(x.shape[0] == (value.shape[0] if x in self._counts else 1) for x in operands)

    @staticmethod
    def _for_all(value: Value, x: Value, count: int) -> Value:
        return x if value.primitive.broadcasts or x.shape[0] > 1 else expanded(x, (count, *x.shape[1:]))
