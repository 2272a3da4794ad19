"""The layers that go before a network, fitted to its training images."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv import nn
from gpuconv.data import LazyImages
from gpuconv.errors import Error
from gpuconv.gpu import Device
from gpuconv.models.nin import Preprocessing

Images = NDArray[Any] | LazyImages
Fitter = Callable[[Images, Device], Preprocessing]

MOST_WHITENED_VALUES = 64 * 64 * 3
"""The matrix has the square of this many values, and fitting it takes the cube in time."""


class LocalContrastNorm(nn.Module):
    """Subtracts each pixel's local mean, and divides by the local deviation where that is above its average.

    Each channel is treated alone, over a bell-shaped 7x7 window: three 3x3 means in a row.
    """

    def __init__(self) -> None:
        self.blur = nn.Sequential(*(nn.AvgPool2d(3, 1, 1, count_include_pad=False) for _ in range(3)))

    def forward(self, x: nn.Traced) -> Any:
        centred = x - self.blur(x)
        deviation = self.blur(centred * centred).sqrt()
        return centred / nn.maximum(deviation, deviation.mean((1, 2), keepdim=True).clamp(1e-4))


def unit_range(images: Images, device: Device) -> Preprocessing:
    return {"normalize": nn.Normalize(0, 255)}


def standardised(images: Images, device: Device) -> Preprocessing:
    some = spread_over(images, 10_000, 1 << 25)
    mean, std = some.mean((0, 1, 2), np.float64), some.std((0, 1, 2), np.float64)
    return {"normalize": nn.Normalize(mean.tolist(), std.clip(min=1).tolist())}


def whitened(images: Images, device: Device) -> Preprocessing:
    if math.prod(images.shape[1:]) > MOST_WHITENED_VALUES:
        raise Error(
            f"images of {'x'.join(map(str, images.shape[1:]))} are too large to whiten. "
            "The limit is 64x64x3: give a smaller size with --input."
        )
    contrast, some = nn.ContrastNorm(55), spread_over(images, 50_000, 160 << 20)
    return {"contrast": contrast, "whiten": nn.ZCA.fit(contrast.predict(some, device=device), epsilon=0.1)}


def locally_normalised(images: Images, device: Device) -> Preprocessing:
    return {"contrast": nn.ContrastNorm(55), "local_contrast": LocalContrastNorm()}


def spread_over(images: Images, samples: int, values: int) -> NDArray[Any]:
    """Evenly spaced images: about that many samples, or fewer if they would hold more than `values`."""
    samples = max(1, min(samples, values // math.prod(images.shape[1:])))
    return images[:: max(1, len(images) // samples)]
