"""The scale of a model's pixels: the usual ones by name, and how training data shows which one it has."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.arguments import one_of
from gpuconv.errors import Error
from gpuconv.image_format import ImageFormat
from gpuconv.nn import Module


class Preset(NamedTuple):
    about: str
    mean: tuple[float, ...]
    scale: tuple[float, ...]
    channel_order: str | None = None
    """None leaves a known order as it is."""


PRESETS = {
    "0-255": Preset("RGB or grey, unscaled", (0,), (1,)),
    "0-1": Preset("divided by 255, as by ToTensor", (0,), (1 / 255,)),
    "inception": Preset("from -1 to 1", (127.5,), (1 / 127.5,)),
    "imagenet": Preset(
        "torchvision's mean and deviation",
        (123.675, 116.28, 103.53),
        (1 / 58.395, 1 / 57.12, 1 / 57.375),
        "rgb",
    ),
    "caffe": Preset("BGR less 104,117,123", (104, 117, 123), (1,), "bgr"),
}
# Zeros and ones fit 0-255 too, so it comes last. Caffe's is left out: any whole-numbered mean would fit it.
_RECOGNISED = [PRESETS[name] for name in ("0-1", "inception", "imagenet", "0-255")]
# In grey levels. Rounding to float16 moves a pixel by up to 0.07.
_ROUNDING = 0.1
# How far noise may push an augmented pixel past black or white, and the least contrast of real pictures.
_OVERSHOOT, _LEAST_CONTRAST = 64, 32


def with_preset(form: ImageFormat | None, name: str) -> ImageFormat:
    """The format with a preset's mean, scale and channel order."""
    form, preset = form or ImageFormat(), PRESETS[one_of("the preset", name, tuple(PRESETS))]
    order = preset.channel_order or form.channel_order or "rgb"
    return replace(form, mean=preset.mean, scale=preset.scale, channel_order=order, missing_mean=None)


def format_of(model: Module) -> ImageFormat:
    """A model that was built here takes 0 to 255, unless it starts by normalising smaller numbers."""
    if model.image_format is not None:
        return model.image_format
    first: Any = next((module for _, module in model.named_modules() if module.is_layer), model)
    is_small = first.describe().kind == "Normalize" and max(first.std) < 1
    return ImageFormat(scale=None if is_small else (1,))


def known_format(model: Module, channels: int) -> ImageFormat:
    """A wrong guess would give wrong classes with no other sign, so what is unknown is asked for."""
    form = format_of(model)
    if form.missing_mean is not None:
        raise Error(
            f"the model subtracts the mean in {form.missing_mean}, which is not beside its definition. "
            "Put it there, or give the mean with --mean."
        )
    if form.scale is None:
        presets = ", ".join(f"{name} ({preset.about})" for name, preset in PRESETS.items())
        raise Error(
            "the model does not say how its pixels are scaled. "
            f"Give --mean and --scale, or --pixels with one of these presets: {presets}. "
            "In Python, set model.image_format, as to gpuconv.images.with_preset(model.image_format, '0-1')."
        )
    check_channel_order(form, channels)
    return form


def check_channel_order(form: ImageFormat, channels: int) -> None:
    if form.channel_order is None and channels == 3:
        raise Error(
            "the model does not say whether it takes RGB or BGR. Most Caffe models take BGR. "
            "Give --channel-order bgr or rgb; in Python, set it in model.image_format."
        )


def learn_scale(model: Module, pixels: NDArray[np.number]) -> None:
    """Record the scale of these training pixels, (N, C), or that it is unknown. A custom one stays."""
    form = format_of(model)
    own = next((known for known in _RECOGNISED if (known.mean, known.scale) == (form.mean, form.scale)), None)
    if form.missing_mean is not None or (own is None and form.scale is not None):
        return
    found: Preset | None = PRESETS["0-255"]
    if pixels.dtype != np.uint8:
        if not np.isfinite(pixels).all() or pixels.min() == pixels.max():
            return
        # Few greys can fit two scales. One that the model already has comes first, unless it is the default.
        candidates = [own, *_RECOGNISED] if own and own != found else _RECOGNISED
        found = next((preset for preset in candidates if _gives_bytes(preset, pixels)), None)
        if found is None and own is not None and _is_plausible(own, pixels):
            return
    if found != own:
        model.image_format = replace(form, mean=found.mean if found else (0,), scale=found and found.scale)


def _greys(preset: Preset, pixels: NDArray[np.number]) -> NDArray[np.float64]:
    """The pixels from 0 to 255, if they have this scale. NaN if it is for other channels."""
    if len(preset.mean) > pixels.shape[1]:
        return np.full(1, np.nan)
    return np.asarray(pixels.astype(np.float64) / preset.scale + preset.mean)


def _gives_bytes(preset: Preset, pixels: NDArray[np.number]) -> bool:
    greys = _greys(preset, pixels)
    return bool((abs(greys - greys.round().clip(0, 255)) < _ROUNDING).all())


def _is_plausible(preset: Preset, pixels: NDArray[np.number]) -> bool:
    """For augmented pixels. Values below 0 in what should be bytes show that a mean was subtracted."""
    greys, slack = _greys(preset, pixels), 0 if preset == PRESETS["0-255"] else _OVERSHOOT
    return bool(-slack <= greys.min() and greys.max() <= 255 + slack and np.ptp(greys) >= _LEAST_CONTRAST)
