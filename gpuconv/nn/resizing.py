"""Layers that change an image's size or shape, and have no weights."""

from collections.abc import Sequence
from typing import ClassVar

from gpuconv.arguments import Pair, number, one_of, per_axis, whole
from gpuconv.errors import Error
from gpuconv.nn.functional import interpolate, padded
from gpuconv.nn.layer import Layer
from gpuconv.nn.traced import Traced, record
from gpuconv.primitives import rearranging
from gpuconv.primitives.resizing import UPSAMPLE_MODES


class Flatten(Layer):
    """(N, H, W, C) -> (N, C * H * W), in PyTorch's order, so that dense weights move either way."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = whole("start_dim", start_dim, -16), whole("end_dim", end_dim, -16)

    def forward(self, x: Traced) -> Traced:
        return record(rearranging.Flatten, x, start=self.start_dim, end=self.end_dim, channels_first=True)


class Upsample(Layer):
    """(N, H, W, C) -> (N, *size, C), or H and W times `scale_factor`. It takes (N, L, C) too."""

    def __init__(
        self,
        size: int | Pair | None = None,
        scale_factor: float | tuple[float, float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        if (size is None) == (scale_factor is None):
            raise Error("give either size or scale_factor")
        self.size = size and per_axis("size", size, 2 if isinstance(size, Sequence) and len(size) > 1 else 1)
        factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * (size is None)
        if len(factors) > 2 or size == 0:
            raise Error(
                f"size and scale_factor take one positive number or two, not {size or scale_factor!r}"
            )
        self.scale_factor = tuple(number("scale_factor", factor, 1e-9, 1e9) for factor in factors) or None
        self.mode = one_of("mode", mode, UPSAMPLE_MODES)
        if align_corners and UPSAMPLE_MODES[mode] == "nearest":
            raise Error(f"align_corners is for the modes 'bilinear' and 'bicubic', not {mode!r}")
        self.align_corners = bool(align_corners)
        self.recompute_scale_factor = bool(recompute_scale_factor)

    def forward(self, x: Traced) -> Traced:
        return interpolate(
            x, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )


class PixelShuffle(Layer):
    """(N, H, W, C * r * r) -> (N, H * r, W * r, C), with PyTorch's order of channels."""

    def __init__(self, upscale_factor: int) -> None:
        self.upscale_factor = whole("upscale_factor", upscale_factor)

    def forward(self, x: Traced) -> Traced:
        return record(rearranging.PixelShuffle, x, factor=self.upscale_factor)


class PixelUnshuffle(Layer):
    """(N, H * r, W * r, C) -> (N, H, W, C * r * r): the inverse of PixelShuffle."""

    def __init__(self, downscale_factor: int) -> None:
        self.downscale_factor = whole("downscale_factor", downscale_factor)

    def forward(self, x: Traced) -> Traced:
        return record(rearranging.PixelShuffle, x, factor=self.downscale_factor, inverse=True)


class ZeroPad2d(Layer):
    """(N, H, W, C) with zeros around it. `padding` is one number, or (left, right, top, bottom)."""

    _mode: ClassVar[str] = "constant"

    def __init__(self, padding: int | Sequence[int]) -> None:
        self.padding = per_axis("padding", padding, 4, least=-(2**24))

    def forward(self, x: Traced) -> Traced:
        left, right, top, bottom = self.padding
        return padded(x, (top, left, bottom, right), "spatial", self._mode)


class ReflectionPad2d(ZeroPad2d):
    """(N, H, W, C) mirrored at its edges. `padding` is one number, or (left, right, top, bottom)."""

    _mode = "reflect"


class ReplicationPad2d(ZeroPad2d):
    """(N, H, W, C) with its edges repeated. `padding` is one number, or (left, right, top, bottom)."""

    _mode = "replicate"
