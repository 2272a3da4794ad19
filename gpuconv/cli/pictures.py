"""The options that say how pictures are fed to a model whose file does not."""

from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from gpuconv.arguments import as_path, blame
from gpuconv.cli.options import InputOption, ModelArgument, WeightsOption, load_model, load_trained_model
from gpuconv.data import Dataset, load_dataset
from gpuconv.data.loading import HOLD_OUT
from gpuconv.errors import Error
from gpuconv.files import is_caffe_name
from gpuconv.images import MeanImage
from gpuconv.images.class_names import check_class_names
from gpuconv.images.labels import read_labels
from gpuconv.images.preparing import canvas_of
from gpuconv.images.scales import PRESETS, check_channel_order, format_of, known_format, with_preset
from gpuconv.lookalikes import check_contents
from gpuconv.nn import Module
from gpuconv.nn.samples import real_array


class ChannelOrder(StrEnum):
    RGB = "rgb"
    BGR = "bgr"


class Resize(StrEnum):
    CROP = "crop"
    STRETCH = "stretch"


@dataclass(frozen=True)
class PictureOptions:
    pixels: Annotated[
        str | None,
        typer.Option(
            metavar="PRESET",
            help="The scale that the model takes: "
            + ", ".join(f"{name} ({preset.about})" for name, preset in PRESETS.items())
            + ".",
        ),
    ] = None
    mean: Annotated[
        str | None,
        typer.Option(
            metavar="MEAN",
            help="Subtracted from pixels of 0 to 255: one number, three in the model's channel order "
            "(104,117,123), or a mean image in a .binaryproto or .npy file.",
        ),
    ] = None
    scale: Annotated[
        str | None,
        typer.Option(
            metavar="FACTOR", help="Multiplies pixels after the mean: one number or three, such as 1/255."
        ),
    ] = None
    channel_order: Annotated[
        ChannelOrder | None,
        typer.Option(case_sensitive=False, metavar="rgb|bgr", help="The order that the model takes."),
    ] = None
    resize: Annotated[
        Resize | None,
        typer.Option(
            metavar="crop|stretch", help="Keep a picture's proportions and crop it, or stretch all of it."
        ),
    ] = None

    def apply(self, model: Module) -> None:
        """Each option that is given replaces that part of what the model's file says."""
        if self.pixels is not None:
            with blame("--pixels"):
                model.image_format = with_preset(model.image_format, self.pixels.lower())
        form = format_of(model)
        changes: dict[str, Any] = {}
        if self.mean is not None:
            changes |= {"mean": _mean(self.mean), "missing_mean": None, "scale": form.scale or (1,)}
        if self.scale is not None:
            changes["scale"] = _numbers("--scale", self.scale)
        if self.channel_order is not None:
            changes["channel_order"] = self.channel_order.value
        if self.resize is not None:
            changes["resize"] = self.resize.value
        if changes:
            model.image_format = replace(form, **changes)


@dataclass(frozen=True, kw_only=True)
class ClassifierOptions(PictureOptions):
    """A trained model, with all that its file may leave unsaid."""

    model: ModelArgument
    weights: WeightsOption = None
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The classes' names: one a line, numbered or not, or JSON."),
    ] = None
    shape: InputOption = None

    def load(self) -> Module:
        return self._described(load_trained_model(self.model, self.weights, self.shape))

    def load_to_classify(self) -> Module:
        """All that would make its answers meaningless is refused before any picture is read."""
        model = self._described(load_model(self.model, self.weights, self.shape))
        if self.weights is None and is_caffe_name(self.model) and not _needs_no_weights(model):
            raise Error(f"{self.model} holds no weights. Give its caffemodel with --weights.")
        check_format(model)
        return model

    def _described(self, model: Module) -> Module:
        self.apply(model)
        if self.labels is not None:
            model.class_names = read_labels(self.labels)
            if not model.class_names:
                raise Error(f"{self.labels} holds no names")
        self.check_labels(model)
        return model

    def check_labels(self, model: Module) -> None:
        check_class_names(model, str(self.labels or self.model))


def _needs_no_weights(model: Module) -> bool:
    """A net of unknown size has no layers yet to tell by."""
    return bool(model.input_shapes) and not any(model.named_parameters())


def check_format(model: Module) -> None:
    if model.input_shapes:
        known_format(model, canvas_of(model).channels)


def check_colours(model: Module) -> None:
    """For training, where a solver would otherwise take an unknown order for RGB."""
    if model.input_shapes:
        check_channel_order(format_of(model), canvas_of(model).channels)


def _numbers(option: str, text: str) -> list[float]:
    try:
        fractions = [part.partition("/") for part in text.strip("[]() ").replace(",", " ").split()]
        values = [float(above) / float(below if slash else 1) for above, slash, below in fractions]
    except (ValueError, ZeroDivisionError):
        values = []
    if len(values) not in {1, 3}:
        raise Error(f"{option} takes one number or three, such as 0.5, 1/255 or 104,117,123, not {text!r}")
    return values


def _mean(text: str) -> list[float] | MeanImage:
    path = as_path(text)
    if path.suffix.lower() == ".binaryproto":
        from gpuconv.files.caffe.blobs import read_mean

        return read_mean(path)
    if path.suffix.lower() != ".npy":
        return _numbers("--mean", text)
    with blame(text):
        check_contents(path, "a mean image")
        try:
            # Mapped, so that a size which the file only declares is never allocated.
            pixels = real_array("it", np.load(path, mmap_mode="r"))
        except (ValueError, EOFError) as error:
            raise Error(f"it is damaged or holds no plain array ({error})") from None
        if pixels.ndim == 1:
            return [float(value) for value in pixels]
        pixels = np.atleast_3d(pixels[0] if pixels.ndim == 4 and len(pixels) == 1 else pixels)
        return MeanImage.of(pixels if pixels.shape[-1] in {1, 3} else np.moveaxis(pixels, 0, -1))


def dataset_for(network: Module, data: str, *, hold_out: float = HOLD_OUT, test_only: bool = True) -> Dataset:
    """Photos are decoded straight to what the model takes."""
    canvas = canvas_of(network) if network.input_shapes else None
    return load_dataset(
        data,
        size=canvas and (canvas.height, canvas.width),
        channels=canvas.channels if canvas else 3,
        image_format=network.image_format,
        hold_out=hold_out,
        test_only=test_only,
    )
