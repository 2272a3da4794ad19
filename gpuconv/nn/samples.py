"""Checks on the arrays that users pass, made before any work reaches the device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuconv.errors import Error
from gpuconv.graph import Shape

Samples = NDArray[Any]


class TensorSpec(NamedTuple):
    """All that a plan depends on in an array, except its length."""

    shape: Shape
    is_bytes: bool

    @classmethod
    def of(cls, samples: Samples) -> "TensorSpec":
        return cls(samples.shape[1:], samples.dtype == np.uint8)


def specs_of(arrays: Sequence[Samples]) -> tuple[TensorSpec, ...]:
    return tuple(map(TensorSpec.of, arrays))


def real_array(name: str, value: ArrayLike) -> Samples:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error(
            f"{name} is not one array of numbers. Give all samples the same shape. ({error})"
        ) from None
    if array.dtype.kind not in "buif":
        raise Error(f"{name} has dtype {array.dtype}. Pass real numbers, such as uint8 or float32.")
    return array


def as_inputs(values: Sequence[ArrayLike]) -> list[Samples]:
    arrays = [real_array("the input", value) for value in values]
    for array in arrays:
        if array.ndim < 2 or 0 in array.shape[1:]:
            raise Error(f"the input has shape {array.shape}. Pass a batch: (N, H, W, C) or (N, features).")
    if len({len(array) for array in arrays}) != 1:
        raise Error(f"pass inputs with one number of samples, not {[len(array) for array in arrays]}")
    return arrays


def as_one_sample(values: Sequence[ArrayLike]) -> list[Samples]:
    """For a graph with no batch axis."""
    arrays = [real_array("the input", value)[None] for value in values]
    if any(array.size == 0 for array in arrays):
        raise Error("an input is empty, which this model's graph cannot take. Pass at least one value.")
    return arrays


def check_finite(name: str, samples: Samples) -> None:
    if samples.dtype.kind != "f":
        return
    # Extremes need no copy of the data, and a NaN survives into them.
    axes, largest = tuple(range(1, samples.ndim)), np.finfo(np.float32).max
    finite = (samples.max(axes) <= largest) & (samples.min(axes) >= -largest)
    if not finite.all():
        raise Error(f"sample {finite.argmin()} of {name} holds NaN or infinity. Remove or repair it.")


def check_labels(labels: Samples, classes: int, ignored: int | None = None) -> None:
    valid = (labels >= 0) & (labels < classes) | (labels == ignored)
    if labels.dtype.kind == "f":
        valid &= labels % 1 == 0
    if not valid.all():
        place = np.unravel_index(valid.argmin(), valid.shape)
        raise Error(
            f"sample {place[0]} has label {labels[place]}, but the model has {classes} classes. "
            f"Use whole numbers from 0 to {classes - 1}, or give the last layer more outputs."
        )
