"""Random changes to training images, made on the device before the model sees them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from gpuconv.arguments import Pair, blame, number, pair
from gpuconv.errors import Error
from gpuconv.graph import Graph, Tensor
from gpuconv.ops.augment import Augment
from gpuconv.ops.reduce import mean
from gpuconv.ops.shape import transpose

__all__ = ["Augmentation", "ColorJitter", "Crop", "Cutout", "Flip"]

_RGB_LUMA = (0.299, 0.587, 0.114)


@dataclass
class Canvas:
    """A batch of images on its way through the augmentations."""

    graph: Graph
    images: Tensor
    training: bool
    is_bytes: bool
    is_bgr: bool

    @property
    def size(self) -> Pair:
        return self.images.shape[1], self.images.shape[2]

    def mean_colours(self) -> Tensor:
        return mean(self.graph, self.images, 1, 3)

    def change(self, kind: str, size: Pair, *operands: Tensor, **constants: Any) -> None:
        # Dropout numbers its random streams up from zero, so these count down from the top.
        stream = 2**31 - 1 - sum(isinstance(node.op, Augment) for node in self.graph.nodes)
        self.images = self.graph.apply(Augment(kind, size, stream, constants), self.images, *operands)


class Augmentation(ABC):
    acts_in_validation: ClassVar[bool] = False
    moves_pixels: ClassVar[bool] = False

    @abstractmethod
    def apply(self, canvas: Canvas) -> None: ...


@dataclass(frozen=True)
class Crop(Augmentation):
    """A window of `size` (by default the image's own) anywhere in the image, once it is padded with zeros.

    Validation takes the window in the centre.
    """

    size: int | Pair | None = None
    padding: int | Pair = 0

    acts_in_validation: ClassVar[bool] = True
    moves_pixels: ClassVar[bool] = True

    def __post_init__(self) -> None:
        with blame("Crop"):
            object.__setattr__(self, "size", None if self.size is None else pair("size", self.size))
            object.__setattr__(self, "padding", pair("padding", self.padding, least=0))

    def apply(self, canvas: Canvas) -> None:
        size = canvas.size if self.size is None else pair("size", self.size)
        padding = pair("padding", self.padding, least=0)
        slack = [had + 2 * pad - wanted for had, pad, wanted in zip(canvas.size, padding, size, strict=True)]
        if min(slack) < 0:
            raise Error(
                f"a window of {size} does not fit images of {canvas.size} with padding {padding}. "
                "Use a smaller size, or larger images."
            )
        if canvas.training:
            corner, choices = tuple(-pad for pad in padding), tuple(room + 1 for room in slack)
            canvas.change("crop", size, FIRST_CORNER=corner, CHOICES=choices)
        elif size != canvas.size:
            corner = tuple(room // 2 - pad for room, pad in zip(slack, padding, strict=True))
            canvas.change("crop", size, FIRST_CORNER=corner, CHOICES=(1, 1))


@dataclass(frozen=True)
class Flip(Augmentation):
    """Mirrors an image from left to right, half of the time."""

    moves_pixels: ClassVar[bool] = True

    def apply(self, canvas: Canvas) -> None:
        canvas.change("flip", canvas.size)


@dataclass(frozen=True)
class Cutout(Augmentation):
    """Paints a patch of `size`, centred on any pixel, in the image's mean colour."""

    size: int | Pair

    def __post_init__(self) -> None:
        with blame("Cutout"):
            object.__setattr__(self, "size", pair("size", self.size))

    def apply(self, canvas: Canvas) -> None:
        canvas.change("cutout", canvas.size, canvas.mean_colours(), HOLE=self.size)


@dataclass(frozen=True)
class ColorJitter(Augmentation):
    """Scales each quality by a factor from 1 - amount to 1 + amount. Bytes are kept from 0 to 255."""

    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = 0.0

    def __post_init__(self) -> None:
        with blame("ColorJitter"):
            for name, amount in vars(self).items():
                number(name, amount, least=0)

    def apply(self, canvas: Canvas) -> None:
        if (channels := canvas.images.channels) not in {1, 3}:
            raise Error(f"it takes grey or colour images, with 1 or 3 channels, but these have {channels}")
        luma = (1.0, 0.0, 0.0) if channels == 1 else _RGB_LUMA[:: -1 if canvas.is_bgr else 1]
        amounts = [float(it) for it in (self.brightness, self.contrast, self.saturation)]
        canvas.change(
            "jitter",
            canvas.size,
            canvas.mean_colours(),
            LEAST=tuple(max(0.0, 1 - amount) for amount in amounts),
            MOST=tuple(1 + amount for amount in amounts),
            LUMA=(*luma, 0.0),
            IS_BYTES=canvas.is_bytes,
        )


def augmented(canvas: Canvas, augmentations: Sequence[Augmentation], channels_first: bool) -> Tensor:
    """The canvas's images after each augmentation in turn, laid out as they came."""
    graph, original = canvas.graph, canvas.images
    graph.layer = "augment"
    if len(original.shape) != 4:
        raise Error(f"augment: it takes images (N, H, W, C), but its samples have shape {original.shape[1:]}")
    canvas.images = start = transpose(graph, original, (0, 2, 3, 1)) if channels_first else original
    for augmentation in augmentations:
        if canvas.training or augmentation.acts_in_validation:
            with blame(type(augmentation).__name__):
                augmentation.apply(canvas)
    if canvas.images is start:
        return original
    return transpose(graph, canvas.images, (0, 3, 1, 2)) if channels_first else canvas.images
