"""The primitives that change a tensor's size by interpolation."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gpuconv.arguments import one_of
from gpuconv.errors import Error
from gpuconv.ops.interpolation import COORDINATES, MODES, ROUNDINGS, Interpolation
from gpuconv.ops.resample import Table, check_table
from gpuconv.primitives.base import Count, Primitive, Real, SomeAxes, Value
from gpuconv.primitives.rearranging import expect_maps
from gpuconv.primitives.selecting import Resampling
from gpuconv.primitives.sizes import NeedsExactBatchError, holds_samples, resized

Scale = Annotated[float, Field(ge=1e-9, le=1e9)]
UPSAMPLE_MODES = {
    "nearest": "nearest",
    "nearest-exact": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "bicubic": "cubic",
}


class Resize(Resampling):
    """ONNX's Resize: `axes` get new `sizes`, or grow by `scales`."""

    axes: SomeAxes = "0:"
    sizes: tuple[Annotated[int, Field(ge=1)], ...] = ()
    scales: tuple[Scale, ...] = ()
    mode: str = "nearest"
    coordinates: str = "half_pixel"
    rounding: str = "round_prefer_floor"
    """"by_direction", of opsets before 11, takes the pixel before to enlarge and the next to shrink."""
    cubic_a: Real = -0.75
    exclude_outside: bool = False
    antialias: bool = False
    aspect: Literal["stretch", "not_larger", "not_smaller"] = "stretch"
    declared_batch: int | None = None
    """A file's own batch size, which on axis 0 stands for any."""

    def bind(self, x: Value) -> Value:
        one_of("mode", self.mode, MODES)
        one_of("the coordinate transformation", self.coordinates, COORDINATES)
        one_of("the rounding", self.rounding, [*ROUNDINGS, "by_direction"])
        axes = x.some_axes(self.axes)
        if len(self.sizes) + len(self.scales) != len(axes) or (self.sizes and self.scales):
            raise Error(f"it needs either a scale or a size for each of {len(axes)} axes")
        targets = zip(axes, self._targets([x.shape[axis] for axis in axes]), strict=True)
        changed = {axis: target for axis, target in targets if target != (x.shape[axis], 1)}
        return self.to(x, changed) if changed else x

    def to(self, x: Value, targets: dict[int, tuple[int, float]]) -> Value:
        """Given each axis's new size and its scale, which the Value's primitive holds in that order."""
        x.keep_samples_apart(*targets)
        sizes, scales = zip(*targets.values(), strict=True)
        for size, scale in targets.values():
            if holds_samples(size):
                raise NeedsExactBatchError
            check_table(size, max(1, 2 * self._interpolation(scale).radius(scale)))
        bound = self.model_copy(update={"sizes": sizes, "scales": scales})
        return Value.of(bound, [x], resized(x.shape, [*targets], sizes), [*targets], x.channel_axis)

    def _targets(self, olds: Sequence[int]) -> list[tuple[int, float]]:
        if self.scales:
            pairs = zip(olds, self.scales, strict=True)
            return [
                (old if scale == 1 else int(np.float32(old) * np.float32(scale)), scale)
                for old, scale in pairs
            ]
        is_batch = holds_samples(olds[0]) and self.sizes[0] == self.declared_batch if olds else False
        sizes = [olds[0], *self.sizes[1:]] if is_batch else self.sizes
        scales = [new / old for new, old in zip(sizes, olds, strict=True)]
        if self.aspect == "stretch":
            return list(zip(sizes, scales, strict=True))
        scale = min(scales) if self.aspect == "not_larger" else max(scales)
        return [(int(old * scale + 0.5), scale) for old in olds]

    def rounding_for(self, scale: float) -> str:
        return {"by_direction": "ceil" if scale < 1 else "floor"}.get(self.rounding, self.rounding)

    def _interpolation(self, scale: float) -> Interpolation:
        settings = self.cubic_a, self.exclude_outside, self.antialias
        return Interpolation(self.mode, self.coordinates, self.rounding_for(scale), *settings)

    def table(self, index: int, old: int, new: int) -> Table:
        return self._interpolation(self.scales[index]).table(old, new, self.scales[index])


class Upsample(Primitive):
    """PyTorch's `interpolate`. One size or factor stands for all spatial axes."""

    sizes: tuple[Count, ...] = ()
    factors: tuple[Scale, ...] = ()
    mode: str = "nearest"
    align_corners: bool = False
    recomputes_factors: bool = False

    def bind(self, x: Value) -> Value:
        mode, given = UPSAMPLE_MODES[one_of("mode", self.mode, UPSAMPLE_MODES)], self.sizes or self.factors
        is_signal = self.mode == "linear" or (mode == "nearest" and (x.rank, len(given)) == (3, 1))
        expect_maps(x, 1 if is_signal else 2)
        axes, targets = x.some_axes("spatial"), {}
        if len(given) not in {1, len(axes)}:
            raise Error(f"it needs one size or factor, or {len(axes)}")
        x.keep_samples_apart(*axes)
        # The width goes first, as in PyTorch.
        for axis, wanted in reversed(list(zip(axes, given * len(axes), strict=False))):
            old = x.shape[axis]
            new = int(wanted) if self.sizes else math.floor(old * wanted)
            scale = new / old if self.sizes or self.recomputes_factors else wanted
            if new != old or (mode == "cubic" and scale != 1):
                targets[axis] = new, scale
        smooth = "align_corners" if self.align_corners else "half_pixel"
        coordinates = f"pytorch_{self.mode.replace('-', '_')}" if mode == "nearest" else smooth
        return Resize(mode=mode, coordinates=coordinates, rounding="floor").to(x, targets) if targets else x
