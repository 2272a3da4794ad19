"""Shapes whose batch size is symbolic.

The batch size is written as BATCH, a prime that is longer than any real axis. Ordinary arithmetic then keeps
track of it: an axis holds the samples exactly if BATCH divides its size, as after merging them with heads.
"""

import math
from collections.abc import Sequence

from gpuconv.errors import Error
from gpuconv.graph import Shape

BATCH = 2_147_483_659
MOST_AXES = 8
MOST_VALUES = 1 << 31
"""In one sample of a tensor."""


class NeedsExactBatchError(Error):
    """The program mixes samples in a way that padding would spoil, so each batch size binds it anew."""

    def __init__(self, message: str = "it works across the samples of a batch") -> None:
        super().__init__(message)


def holds_samples(size: int) -> bool:
    return size != 0 and size % BATCH == 0


def batch_axis(shape: Sequence[int]) -> int | None:
    return next((axis for axis, size in enumerate(shape) if holds_samples(size)), None)


def at_batch(shape: Sequence[int], batch: int) -> Shape:
    return tuple(size // BATCH * batch if holds_samples(size) else size for size in shape)


def shape_text(shape: Sequence[int]) -> str:
    sizes = (
        f"{size // BATCH}N".removeprefix("1N") or "N" if holds_samples(size) else str(size) for size in shape
    )
    return f"({', '.join(sizes)})"


def check_shape(shape: Shape) -> None:
    if holds_samples(values := math.prod(shape)) and holds_samples(values // BATCH):
        raise NeedsExactBatchError
    if len(shape) > MOST_AXES or math.prod(at_batch(shape, 1)) > MOST_VALUES:
        raise Error(
            f"a tensor of shape {shape_text(shape)} is above the limit of {MOST_AXES} axes and "
            f"{MOST_VALUES:,} values for one sample"
        )


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank, sizes = max(map(len, shapes)), []
    for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        if len(larger := set(column) - {1}) > 1:
            if any(map(holds_samples, larger)):
                raise NeedsExactBatchError
            listed = " and ".join(dict.fromkeys(map(shape_text, shapes)))
            raise Error(f"shapes {listed} do not broadcast. Make each axis equal in size, or 1.")
        sizes.append(larger.pop() if larger else 1)
    return tuple(sizes)


def resized(shape: Shape, axes: Sequence[int], sizes: Sequence[int]) -> Shape:
    changes = dict(zip(axes, sizes, strict=True))
    return tuple(changes.get(axis, size) for axis, size in enumerate(shape))
