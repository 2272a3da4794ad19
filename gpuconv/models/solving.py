"""Training as a Caffe solver says. See docs/caffe-solvers.md."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.arguments import blame
from gpuconv.augment import Augmentation, Crop, Flip
from gpuconv.data import Dataset, load_dataset
from gpuconv.errors import Error
from gpuconv.files.building import Step
from gpuconv.files.caffe.solver import locate, net_file, read_solver
from gpuconv.files.caffe.training_net import TrainingNet
from gpuconv.gpu import Device
from gpuconv.graph import Shape
from gpuconv.images import ImageFormat, MeanImage
from gpuconv.models.feeding import Converted, blame_guessed_size, fed_to, resized
from gpuconv.models.job import Job, training_split
from gpuconv.models.preprocessing import Fitter, Images, standardised, whitened
from gpuconv.models.rewiring import extended, output_shape
from gpuconv.nn import GraphModule
from gpuconv.text import warn

PREPROCESSING: Mapping[str, Fitter] = {"standardize": standardised, "whiten": whitened}

_CIFAR = (32, 32, 3)
_CHUNK_VALUES = 1 << 24


class SolverFiles:
    """A solver, its net and its starting weights."""

    def __init__(self, path: Path, weights: Path | None = None) -> None:
        with blame(str(path)):
            self.solver = read_solver(path)
            self.net_path = net_file(self.solver, path)
            named = [] if weights else [it for entry in self.solver.weights for it in entry.split(",")]
            self.weights = [weights] if weights else [locate(it.strip(), path) or Path(it) for it in named]
        with blame(str(self.net_path)):
            self.net = TrainingNet(self.net_path, self.solver.train_state)

    def load(self, source: str, shape: Shape | None = None) -> tuple[GraphModule, Dataset]:
        """The model, and the images as its database would hold them. `shape` is their (C, H, W)."""
        crop, form = self.net.transform.crop_size, self.net.feed.image_format or ImageFormat()
        whole_picture = replace(form, crop_fraction=1)
        channels, height, width = stated = shape or self._declared_shape()
        # Where only the crop is known, photos are stored a little larger than it, and arrays as they are.
        side = round(crop / form.crop_fraction)
        size = (height, width) if height and width else (side, side) if crop else None
        dataset = load_dataset(source, size=size, channels=channels or 3, image_format=whole_picture)
        own = training_split(dataset).images.shape[1:]
        if not (height and width):
            height, width = (side, side) if crop > min(own[:2]) else own[:2]
        channels = channels or own[2]
        if crop > min(height, width):
            raise Error(f"the net's crop_size of {crop} is larger than images of {height}x{width}")
        dataset = resized(dataset, (height, width, channels), whole_picture)

        sample = (channels, crop or height, crop or width)
        is_guessed = self.weights and not all(stated)
        guess = blame_guessed_size((height, width, channels)) if is_guessed else nullcontext()
        with blame(str(self.net_path)), guess:
            model = self.net.model(sample, self.weights)
            model.class_names = _class_names(dataset, output_shape(model)[0])
        model.image_format = replace(
            form,
            resize="crop" if crop and height != width else form.resize,
            crop_fraction=crop / min(height, width) if crop else 1,
            channel_order=form.channel_order or (None if self.weights else "rgb"),
        )
        return model, dataset

    def job(self, model: GraphModule, dataset: Dataset, device: Device, preprocess: str | None = None) -> Job:
        """For what `load` gave. `preprocess` is "none" or one of PREPROCESSING."""
        form, images = model.image_format or ImageFormat(), training_split(dataset).images
        order = slice(None, None, -1 if form.channel_order == "bgr" else 1)
        if form.missing_mean is not None:
            warn(f"{form.missing_mean} is not beside the net, so the mean is that of the training images.")
            form = replace(form, mean=MeanImage.of(_mean_image(images)[..., order]), missing_mean=None)
        model.image_format = form = replace(form, channel_order=form.channel_order or "rgb")

        crop = self.net.transform.crop_size
        if (fit := PREPROCESSING.get(preprocess or self._default_preprocessing(form, images))) is not None:
            if (form.mean, form.scale) != ((0,), (1,)):
                raise Error("--preprocess takes plain pixels, but the net has a mean or a scale of its own")
            fitted = fit(Converted(images, lambda batch: _centres(batch, crop)[..., order], ""), device)
            last, first = (
                Step("Permute", methodcaller("permute", order)) for order in ((0, 2, 3, 1), (0, 3, 1, 2))
            )
            model = extended(model, before={"channels_last": last, **(fitted or {}), "channels_first": first})

        augment: list[Augmentation] = [Crop(crop)] if crop else []
        augment += [Flip()] if self.net.transform.mirror else []
        it = self.solver
        return Job(
            model,
            fed_to(model, dataset),
            it.optimizer,
            it.base_lr,
            self.net.loss,
            self.net.batch_size,
            steps=it.max_iter,
            augment=augment,
            clip_norm=it.clip_norm,
            accumulate=it.iter_size,
            wrap_around=True,  # Caffe reads its database round and round.
        )

    def _declared_shape(self) -> tuple[int | None, ...]:
        feed, transform = self.net.feed, self.net.transform
        if feed.sample is not None and len(feed.sample) != 3:
            raise Error(f"{self.net_path}: its input is {feed.sample}, not an image of (C, H, W)")
        channels, *size = feed.sample or (None, None, None)
        if transform.crop_size:
            size = list(self.net.stored_size)
        return (1 if transform.force_gray else 3 if transform.force_color else channels), *size

    def _default_preprocessing(self, form: ImageFormat, images: Images) -> str:
        """A net that does nothing to its pixels was fed from a database of numbers that were prepared."""
        if (form.mean, form.scale) != ((0,), (1,)) or self.net.rescales_input:
            return "none"
        if self.weights:
            raise Error(
                "the net neither centres nor scales its pixels, and its caffemodel does not say what it was "
                "trained on. Give --preprocess none for plain pixels, or standardize or whiten."
            )
        is_cifar = images.shape[1:] == _CIFAR
        warn(
            "the net neither centres nor scales its pixels, so its data was prepared outside Caffe. "
            f"The images are {'contrast-normalised and whitened' if is_cifar else 'standardised'} "
            "by layers in front of it. See --preprocess."
        )
        return "whiten" if is_cifar else "standardize"


def _class_names(dataset: Dataset, outputs: int) -> list[str]:
    if (classes := len(dataset.classes)) > outputs:
        raise Error(
            f"it scores {outputs:,} classes, but {dataset.name} has {classes:,}. Raise its num_output."
        )
    if classes < outputs:
        warn(f"the net scores {outputs:,} classes, of which {dataset.name} uses the first {classes:,}.")
    return [*dataset.classes, *(f"unused {number}" for number in range(classes, outputs))]


def _mean_image(images: Images) -> NDArray[np.float64]:
    rows, total = max(1, _CHUNK_VALUES // math.prod(images.shape[1:])), np.zeros(images.shape[1:])
    for start in range(0, len(images), rows):
        total += images[start : start + rows].sum(axis=0, dtype=np.float64)
    return total / len(images)


def _centres(batch: NDArray[Any], crop: int) -> NDArray[Any]:
    top, left = ((size - crop) // 2 for size in batch.shape[1:3])
    return batch[:, top : top + crop, left : left + crop] if crop else batch
