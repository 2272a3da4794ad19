"""The primitives that read, make and check sizes. They run on the host, when a program is bound."""

import math
from typing import ClassVar, Literal

import numpy as np

from gpuconv.errors import Error
from gpuconv.primitives.base import Numbers, Primitive, Real, Value, counts_samples
from gpuconv.primitives.sizes import NeedsExactBatchError, holds_samples, shape_text

Sizes = tuple[int | None, ...]
"""A shape in which None is a size that the input decides."""


def known_array(x: Value) -> Numbers:
    if not x.is_known:
        raise Error("it is supported only on constants and sizes, not on what is computed from the input")
    return x.array


class Shape(Primitive):
    def bind(self, x: Value) -> Value:
        return Value.constant(np.array(x.shape, np.int64))


class Cast(Primitive):
    """On the device, all is float32. `to` is one of NumPy's names."""

    to: Literal[
        "float32",
        "float64",
        "float16",
        "bool",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
    ]

    def bind(self, x: Value) -> Value:
        if not x.is_known and self.to.startswith("float"):
            return x
        if not x.is_known:
            raise Error(f"casting a tensor to {self.to} is not supported")
        if counts_samples(x.array):
            if self.to not in {"int32", "int64"}:
                raise NeedsExactBatchError("it computes with the batch size")
            return x
        return Value.of(self, [x], x.shape)

    def fold(self, value: Value, x: Numbers) -> Numbers:
        return x.astype(self.to).astype(np.float32 if self.to == "float16" else self.to, copy=False)


class Range(Primitive):
    """From start, stop and step."""

    def bind(self, *bounds: Value) -> Value:
        if any(counts_samples(known_array(bound)) for bound in bounds):
            raise NeedsExactBatchError("it counts the samples")
        start, stop, step = (bound.array.item() for bound in bounds)
        return Value.of(self, bounds, [max(0, math.ceil((stop - start) / step))])

    def fold(self, value: Value, start: Numbers, stop: Numbers, step: Numbers) -> Numbers:
        return np.asarray(start.item() + step.item() * np.arange(value.shape[0]), start.dtype)


class Expect(Primitive):
    """The traced code used this number as a Python value, so the program holds only while it is the same."""

    is_guard: ClassVar[bool] = True

    equals: Real

    def bind(self, x: Value) -> Value:
        if counts_samples(known_array(x)):
            raise NeedsExactBatchError
        if x.array.item() != self.equals:
            raise Error(
                f"forward used a size of its input as the plain number {self.equals:g}, so the model was "
                "saved only for inputs that give the same. Use the input size that it was saved with."
            )
        return x


class ExpectShape(Primitive):
    is_guard: ClassVar[bool] = True

    sizes: Sizes

    def bind(self, x: Value) -> Value:
        shape, wanted = x.shape, self.sizes
        if self._fits(shape):
            return x
        if len(shape) == len(wanted) and any(
            holds_samples(a) and b for a, b in zip(shape, wanted, strict=True)
        ):
            raise NeedsExactBatchError
        remedy = "Resize or reshape the input."
        if x.rank == 4 and self._fits((shape[0], shape[3], *shape[1:3])):
            remedy = "It looks channels-last, but the file is channels-first: pass x.transpose(0, 3, 1, 2)."
        elif x.rank == 4 and self._fits((shape[0], *shape[2:], shape[1])):
            remedy = "It looks channels-first, but the file is channels-last: pass x.transpose(0, 2, 3, 1)."
        elif x.rank + 1 == len(wanted):
            remedy = "Add the missing axis: for a single sample, pass x[None]."
        declared = ", ".join(str(size or ("any" if axis else "N")) for axis, size in enumerate(wanted))
        raise Error(
            f"the model's file declares an input of shape ({declared}), not {shape_text(shape)}. {remedy}"
        )

    def _fits(self, shape: tuple[int, ...]) -> bool:
        pairs = zip(shape, self.sizes, strict=False)
        return len(shape) == len(self.sizes) and all(wanted in {size, None} for size, wanted in pairs)
