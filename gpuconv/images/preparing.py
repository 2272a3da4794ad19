"""Shaping and scaling a picture as a model takes it."""

import os
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.errors import Error
from gpuconv.graph import Array, Shape
from gpuconv.image_format import ImageFormat, MeanImage
from gpuconv.images.reading import MOST_PIXELS, Pixels, pixels_of, read_image
from gpuconv.images.scales import known_format
from gpuconv.nn import Module
from gpuconv.nn.samples import real_array

if TYPE_CHECKING:
    from PIL.Image import Image

Picture: TypeAlias = "str | os.PathLike[str] | Image | Pixels"
"""A file, a PIL image, or uint8 pixels: (H, W, 3) in RGB order, (H, W, 1) or (H, W)."""


class Canvas(NamedTuple):
    height: int
    width: int
    channels: int


def model_input(model: Module, picture: Picture) -> NDArray[np.uint8 | np.float32]:
    """One sample, with no batch axis. It stays in bytes unless the format has a mean or a scale."""
    sample: NDArray[np.uint8 | np.float32] = model_inputs(model, fitted(model, _pixels(picture))[None])[0]
    return sample


def _pixels(picture: Picture) -> Pixels:
    from PIL.Image import Image

    if isinstance(picture, str | os.PathLike):
        return read_image(picture)
    if isinstance(picture, Image):
        return pixels_of(picture)
    if not hasattr(picture, "__array__"):
        raise Error(f"a picture is a path, a PIL image or an array of uint8, not {type(picture).__name__}")
    return real_array("the picture", picture)


def canvas_of(model: Module) -> Canvas:
    """The size of the pictures that the model takes."""
    if not model.input_shapes:
        raise Error(
            "the model does not say what size its pictures are. "
            f"Give one, such as {size_example(model)}, or set model.input_shapes."
        )
    shape, *others = model.input_shapes
    sizes = (*shape[1:], shape[0]) if model.channels_first else shape
    if len(shape) == 2:
        sizes = (*shape, 1)
    if others or len(sizes) != 3 or sizes[2] not in {1, 3}:
        raise Error(
            f"the model takes samples of shape {', '.join(map(str, model.input_shapes))}, "
            "not one grey or colour picture. Give it arrays with model.predict."
        )
    return Canvas(*sizes)


def set_canvas(model: Module, shape: Shape) -> None:
    """Make the model take pictures of (H, W, C), in its own order of axes."""
    height, width, channels = shape
    model.input_shapes = [(channels, height, width) if model.channels_first else (height, width, channels)]


def size_example(model: Module) -> str:
    return "--input 3x32x32" if model.channels_first else "--input 32x32x3"


def fitted(model: Module, pixels: Pixels) -> Pixels:
    """The picture at the model's size, as RGB or grey (H, W, C), before any mean or scale."""
    from PIL import Image

    canvas = canvas_of(model)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in {(), (3,)} or not pixels.size:
        raise Error(
            f"a picture must be uint8 of shape (H, W, 3) or (H, W), not {pixels.dtype} of {pixels.shape}. "
            "Arrays that are already scaled go to model.predict."
        )
    return on_canvas(Image.fromarray(pixels), canvas, model.image_format or ImageFormat())


def on_canvas(image: "Image", canvas: Canvas, form: ImageFormat) -> Pixels:
    image = image.convert("RGB" if canvas.channels == 3 else "L")
    return np.array(_resized(image, canvas, form)).reshape(canvas)


def _resized(image: "Image", canvas: Canvas, form: ImageFormat) -> "Image":
    """torchvision's Resize and CenterCrop, with their rounding, so that published accuracies hold."""
    from PIL import Image

    width, height = (int(size / form.crop_fraction + 1e-6) for size in (canvas.width, canvas.height))
    if form.resize == "crop":
        width, height = (
            max(width, height * image.width // image.height),
            max(height, width * image.height // image.width),
        )
    left, top = round((width - canvas.width) / 2), round((height - canvas.height) / 2)
    right, bottom = left + canvas.width, top + canvas.height
    method = Image.Resampling[form.interpolation.upper()]
    if width * height <= MOST_PIXELS // 16:
        return image.resize((width, height), method).crop((left, top, right, bottom))
    # A thin strip would be huge at this scale, so only its centre is resized.
    across, down = image.width / width, image.height / height
    box = left * across, top * down, min(right * across, image.width), min(bottom * down, image.height)
    return image.resize((canvas.width, canvas.height), method, box)


def model_inputs(model: Module, images: Pixels) -> NDArray[np.uint8 | np.float32]:
    """RGB or grey images (N, H, W, C) with the model's channel order, mean, scale and axes."""
    form = known_format(model, images.shape[-1])
    batch: NDArray[np.uint8 | np.float32] = images[..., ::-1] if form.channel_order == "bgr" else images
    if form.mean != (0,) or form.scale != (1,):
        batch = (batch - _spread("mean", form.mean, images)) * _spread("scale", form.scale, images)
    if model.input_shapes and len(model.input_shapes[0]) == 2 and batch.shape[-1] == 1:
        return batch[..., 0]
    return batch.transpose(0, 3, 1, 2) if model.channels_first else batch


def _spread(name: str, values: object, images: Pixels) -> Array:
    """A mean or a scale that broadcasts over these images."""
    array = values.array() if isinstance(values, MeanImage) else np.array(values, np.float32)
    height, width, channels = images.shape[1:]
    if array.shape[-1] not in {1, channels}:
        raise Error(f"the {name} has {array.shape[-1]} channels, but the model takes {channels}")
    if array.ndim == 1:
        return array
    top, left = (array.shape[0] - height) // 2, (array.shape[1] - width) // 2
    if min(top, left) < 0:
        raise Error(
            f"the mean image is {array.shape[0]}x{array.shape[1]}, smaller than the model's "
            f"{height}x{width}. Use the one that the model was trained with."
        )
    return array[top : top + height, left : left + width]
