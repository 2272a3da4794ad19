"""How a picture becomes a model's input."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuconv.arguments import blame, number, one_of, whole
from gpuconv.errors import Error

RESIZES = ("crop", "stretch")
INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos")
CHANNEL_ORDERS = ("rgb", "bgr")


@dataclass(frozen=True, repr=False)
class MeanImage:
    """A mean for each pixel: (H, W, C) little-endian floats, kept as bytes so that formats compare."""

    shape: tuple[int, ...]
    data: bytes

    def __post_init__(self) -> None:
        sizes = [whole("each size of the mean image", size) for size in self.shape]
        if len(sizes) != 3 or 4 * math.prod(sizes) != len(self.data) or not np.isfinite(self.array()).all():
            raise Error(f"a mean image of shape {self.shape} must hold (H, W, C) finite numbers")

    @classmethod
    def of(cls, pixels: ArrayLike) -> "MeanImage":
        return cls(np.shape(pixels), np.asarray(pixels, "<f4").tobytes())

    def array(self) -> NDArray[np.float32]:
        return np.frombuffer(self.data, "<f4").reshape(self.shape)

    def __repr__(self) -> str:
        return f"MeanImage(shape={self.shape})"


@dataclass(frozen=True)
class ImageFormat:
    """The picture is resized, its channels are ordered, and its 0..255 become (pixel - mean) * scale."""

    resize: str = "crop"
    """With "crop", proportions are kept and the centre is taken. With "stretch", the whole picture."""
    crop_fraction: float = 1.0
    """The picture is resized to the input's size divided by this, and the centre is cut out."""
    interpolation: str = "bilinear"
    channel_order: str | None = "rgb"
    """None where a Caffe file does not say. Colour pictures are then refused."""
    mean: Sequence[float] | MeanImage = (0.0,)
    """One value, one for each channel in the model's order, or an image, of which the centre is used."""
    scale: Sequence[float] | None = (1.0,)
    """None where it is not known. Pictures are then refused."""
    missing_mean: str | None = None
    """A mean file that the model's definition names but that was not found. Pictures are then refused."""

    def __post_init__(self) -> None:
        one_of("resize", self.resize, RESIZES)
        one_of("interpolation", self.interpolation, INTERPOLATIONS)
        if self.channel_order is not None:
            one_of("channel_order", self.channel_order, CHANNEL_ORDERS)
        if not isinstance(self.missing_mean, str | None):
            raise Error(f"missing_mean must be a file name, not {self.missing_mean!r}")
        object.__setattr__(self, "crop_fraction", number("crop_fraction", self.crop_fraction, 0.1, 1))
        if self.scale is not None:
            object.__setattr__(self, "scale", _per_channel("scale", self.scale))
        if not isinstance(self.mean, MeanImage):
            object.__setattr__(self, "mean", _per_channel("mean", self.mean))

    def to_json(self) -> dict[str, Any]:
        mean = (
            {"shape": list(self.mean.shape), "base64": base64.b64encode(self.mean.data).decode()}
            if isinstance(self.mean, MeanImage)
            else list(self.mean)
        )
        return vars(self) | {"mean": mean, "scale": self.scale and list(self.scale)}

    @classmethod
    def from_json(cls, record: object) -> "ImageFormat":
        with blame("its image format"):
            if not isinstance(record, dict):
                raise Error("it must be a JSON object")
            if unknown := record.keys() - {field.name for field in fields(cls)}:
                raise Error(f"this release does not know {min(unknown)!r}. Upgrade gpuconv.")
            if isinstance(mean := record.get("mean"), dict):
                try:
                    image = MeanImage(tuple(mean["shape"]), base64.b64decode(mean["base64"], validate=True))
                except (KeyError, TypeError, ValueError):
                    raise Error("the mean image is damaged") from None
                record = record | {"mean": image}
            return cls(**record)


def _per_channel(name: str, values: object) -> tuple[float, ...]:
    listed = list(values) if isinstance(values, list | tuple | np.ndarray) else [values]
    if len(listed) not in {1, 3}:
        raise Error(f"{name} takes one value, or three for the channels, not {len(listed)}")
    return tuple(number(name, value) for value in listed)
