"""Picture files, as people have them, to upright RGB."""

import io
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from gpuconv.arguments import as_path, blame
from gpuconv.errors import Error
from gpuconv.lookalikes import check_contents

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageCms import ImageCmsTransform

Pixels = NDArray[np.uint8]

MOST_PIXELS = 128_000_000

# Pillow knows others, but some of them, such as EPS, start another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "HEIF")
_BITS_PER_SAMPLE, _ORIENTATION = 258, 274
# Below this, fractional greys could as well be 0 to 1 with some overshoot, or a standardised picture's.
_LEAST_BRIGHTEST = 32


def read_image(path: str | os.PathLike[str]) -> Pixels:
    """(H, W, 3) as a viewer shows it: upright, with anything transparent over white."""
    return np.array(decode_image(path))


def decode_image(path: str | os.PathLike[str], least_side: int | None = None) -> "Image":
    """`read_image` for Pillow. With `least_side`, a JPEG may come scaled down, which is much quicker."""
    with opened_image(path, least_side) as image:
        return upright(image)


@contextmanager
def opened_image(path: str | os.PathLike[str], least_side: int | None = None) -> Iterator["Image"]:
    """The picture as it is stored. Any failure to decode it inside becomes an Error that names the file."""
    from PIL import Image

    file = as_path(path)
    _register_heif()
    with blame(os.fspath(path)):
        check_contents(file, "a picture")
        with _decoding(), Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if least_side is not None:
                image.draft(None, (least_side, least_side))
            yield image


def upright(image: "Image") -> "Image":
    """In RGB. The image itself is first turned as its EXIF data says."""
    from PIL import ImageOps

    with _decoding():
        ImageOps.exif_transpose(image, in_place=True)
        return as_rgb(image)


def pixels_of(image: "Image") -> Pixels:
    """`read_image` for a picture that Pillow has opened or made, which stays as it is."""
    from PIL import ImageOps

    with blame("the PIL image"), _decoding():
        # A turned copy would have lost the file's tags, which say how bright white is.
        converted = as_rgb(image)
        converted.getexif()[_ORIENTATION] = image.getexif().get(_ORIENTATION, 1)
        return np.array(ImageOps.exif_transpose(converted))


@cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


@contextmanager
def _decoding() -> Iterator[None]:
    from PIL import Image, UnidentifiedImageError

    try:
        with _pillow_silenced():
            yield
    except Image.DecompressionBombError:
        raise Error(f"it has more than {MOST_PIXELS:,} pixels, which is the limit. Scale it down.") from None
    except UnidentifiedImageError:
        raise Error(f"it is not a picture in one of {', '.join(_FORMATS)}. Convert it.") from None
    # Each of Pillow's decoders has its own way to fail.
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError, LookupError) as error:
        raise Error(f"it is cut short or damaged ({error}). Copy it again.") from None


@contextmanager
def _pillow_silenced() -> Iterator[None]:
    """With `catch_warnings`, threads that overlap would leave every warning off for good."""
    filters, entry = cast("list[object]", warnings.filters), ("ignore", None, Warning, re.compile("PIL"), 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        filters.remove(entry)


def as_rgb(image: "Image") -> "Image":
    from PIL import Image

    if image.mode == "CMYK" and (transform := _from_inks(image.info.get("icc_profile") or b"")):
        return transform.apply(image)
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these at 255, where it should scale them.
        values = np.asarray(image)
        greys = np.rint(values * np.float32(255 / _white(image, values))).astype(np.uint8)
        if "transparency" in image.info:
            greys[values == image.info["transparency"]] = 255
        image = Image.fromarray(greys)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _white(image: "Image", values: NDArray[Any]) -> int:
    """Up to 16 bits, a file's depth says. 32 bits are a mere container, so there the values must."""
    bits = getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, (None,))[0]
    darkest, brightest = values.min(), values.max()
    whites: tuple[int, ...]
    if bits == 12:
        whites = (4095,)
    elif bits == 16 or image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        whites = (65535,)
    elif image.mode == "I":
        whites = 255, 65535
    else:
        whites = (1, 255) if brightest >= _LEAST_BRIGHTEST or np.array_equal(values, values.round()) else (1,)
    if not 0 <= darkest <= brightest <= whites[-1]:
        raise Error(
            f"its greys run from {darkest:g} to {brightest:g}, so black and white are unknown. "
            "Save it with 8 or 16 bits."
        )
    return next(white for white in whites if brightest <= white)


@lru_cache(maxsize=4)
def _from_inks(profile: bytes) -> "ImageCmsTransform | None":
    """Making one takes longer than decoding a photo. As in viewers, a broken profile counts as none."""
    from PIL import ImageCms

    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), "CMYK", "RGB")
    except ImageCms.PyCMSError:
        return None
