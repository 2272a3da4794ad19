"""What a net's input and data layers say about its samples."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from gpuconv.errors import Error
from gpuconv.files.caffe.blobs import is_file, read_mean
from gpuconv.files.caffe.schema import Header, Input, Layer, Shape, Source
from gpuconv.images import ImageFormat
from gpuconv.primitives.host import Sizes

# ImageNet is stored at this size, and its nets take crops of 224 or 227.
_IMAGENET_SIDE = 256


class Feed(NamedTuple):
    sample: Sizes | None
    """None where even the number of axes is unknown."""
    batch: int | None
    image_format: ImageFormat | None


def header_layer(header: Header) -> Layer:
    """The Input layer that a net's own `input` fields stand for."""
    dims = header.input_dim
    shapes = header.input_shape or [Shape.of({"dim": dims[i : i + 4]}) for i in range(0, len(dims), 4)]
    if len(shapes) not in {0, len(header.input)} or len(dims) % 4:
        raise Error("each input needs four input_dim values, or one input_shape")
    return Layer.model_construct(
        name="input", type="Input", top=header.input, input_param=Input.model_construct(shape=shapes)
    )


def feed_of(layer: Layer, top: int, folder: Path) -> Feed:
    if shapes := layer.input_param.shape or layer.dummy_data_param.shape:
        if len(shapes) not in {1, len(layer.top)}:
            raise Error(f"it has {len(shapes)} shapes for {len(layer.top)} tops")
        dims = shapes[top % len(shapes)].dim
        if len(dims) < 2 or min(dims[1:]) < 1:
            raise Error(f"its shape must be a batch size and then positive sizes, not {dims}")
        return Feed(tuple(dims[1:]), dims[0], None)
    if top or layer.source is None:
        return Feed(None, None, None)
    return _picture_feed(layer, layer.source, folder)


def known_or_asked(form: ImageFormat | None) -> ImageFormat:
    """A deploy file has no transform. A database with none may hold numbers that were prepared outside."""
    form = form or ImageFormat(channel_order=None)
    is_plain = (form.mean, form.scale, form.missing_mean, form.channel_order) == ((0,), (1,), None, None)
    return replace(form, scale=None) if is_plain else form


def _picture_feed(layer: Layer, source: Source, folder: Path) -> Feed:
    transform = layer.transform
    # The path is from wherever its author ran Caffe, so only the name is of use.
    mean_name = PureWindowsPath(transform.mean_file).name
    image = read_mean(folder / mean_name) if mean_name and is_file(folder / mean_name) else None
    if mean_name and transform.mean_value:
        raise Error("it has both mean_file and mean_value")

    height, width = source.height or source.new_height, source.width or source.new_width
    channels = source.channels or (len(transform.mean_value) if len(transform.mean_value) > 1 else None)
    if image is not None:
        height, width, channels = image.shape
    elif layer.type == "ImageData":
        channels = 3 if source.is_color else 1
    crop = transform.crop_size
    side = min(height, width) or (_IMAGENET_SIDE if 200 < crop < _IMAGENET_SIDE else crop)
    if crop > side:
        raise Error(f"its crop_size of {crop} is larger than its {height}x{width} images")
    sample = (channels, crop or height or None, crop or width or None)
    if channels not in {None, 1, 3}:
        return Feed(sample, source.batch_size, None)
    form = ImageFormat(
        "stretch",
        crop / side if crop else 1,
        # Caffe decodes files with OpenCV. A database holds whichever order its maker chose.
        channel_order="bgr" if layer.type == "ImageData" else None,
        mean=image or transform.mean_value or (0,),
        scale=(transform.scale,),
        missing_mean=mean_name if mean_name and image is None else None,
    )
    return Feed(sample, source.batch_size, form)
