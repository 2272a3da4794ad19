"""Resizing along one axis: where each new position lies, and how it weighs the old ones."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.ops.resample import Table

Numbers = NDArray[Any]

# (new positions, scale, old size, new size) -> places in the old axis. They are float32, as in ONNX
# Runtime and PyTorch, because the last bit decides which of two neighbours is the nearest.
COORDINATES: Mapping[str, Callable[[Numbers, float, int, int], Numbers]] = {
    "half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda at, scale, old, new: (at + 0.5 - new / 2) / scale + old / 2 - 0.5,
    "pytorch_half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5 if new > 1 else at,
    "align_corners": lambda at, scale, old, new: at * (old - 1) / max(new - 1, 1),
    "asymmetric": lambda at, scale, old, new: at / scale,
    "tf_half_pixel_for_nn": lambda at, scale, old, new: (at + 0.5) / scale,
    # PyTorch multiplies by the inverse scale, which does not always round as dividing does.
    "pytorch_nearest": lambda at, scale, old, new: at * np.float32(1 / scale),
    "pytorch_nearest_exact": lambda at, scale, old, new: (at + 0.5) * np.float32(1 / scale),
}
ONNX_COORDINATES = [name for name in COORDINATES if not name.startswith("pytorch_nearest")]
ROUNDINGS: Mapping[str, Callable[[Numbers], Numbers]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
MODES = ("nearest", "linear", "cubic")


@dataclass(frozen=True)
class Interpolation:
    """The settings have the meanings that ONNX's Resize gives them."""

    mode: str
    coordinates: str
    rounding: str = "floor"
    cubic_a: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False

    def table(self, old: int, size: int, scale: float) -> Table:
        stretch, radius = self._stretch(scale), self.radius(scale)
        at = COORDINATES[self.coordinates](np.arange(size, dtype=np.float32), scale, old, size)
        at = at.astype(np.float64)
        if self.mode == "nearest":
            return Table.of(ROUNDINGS[self.rounding](at).clip(0, old - 1), old)
        places = np.floor(at) + np.arange(1 - radius, 1 + radius)[:, None]
        weights = self._weigh(np.abs(places - at) / stretch)
        if self.exclude_outside:
            weights *= (places >= 0) & (places < old)
        return Table.of(places.clip(0, old - 1), old, weights / weights.sum(axis=0))

    def radius(self, scale: float) -> int:
        return math.ceil(MODES.index(self.mode) * self._stretch(scale))

    def _stretch(self, scale: float) -> float:
        return 1 / min(scale, 1) if self.antialias else 1

    def _weigh(self, distance: Numbers) -> Numbers:
        if self.mode == "linear":
            return np.where(distance < 1, 1 - distance, 0)
        a = self.cubic_a
        near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
        far = a * (distance - 1) * (distance - 2) ** 2
        return np.where(distance <= 1, near, np.where(distance < 2, far, 0))
