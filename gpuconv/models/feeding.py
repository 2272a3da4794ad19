"""A data set's images as a model takes them, made a batch at a time so that memory stays flat."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuconv import nn
from gpuconv.arguments import blame
from gpuconv.data import Dataset, LazyImages, Split
from gpuconv.data.lazy import in_threads
from gpuconv.data.provenance import photo_digests, without_seen
from gpuconv.graph import Shape
from gpuconv.images import ImageFormat
from gpuconv.images.preparing import fitted, model_inputs
from gpuconv.models.preprocessing import Images
from gpuconv.training.examples import fingerprint


class Converted(LazyImages):
    """Images that pass through `convert` in whole batches. `identity` stands for what that does."""

    def __init__(
        self, images: Images, convert: Callable[[NDArray[Any]], NDArray[Any]], identity: str
    ) -> None:
        self._images, self._convert = images, convert
        first = convert(images[:1])
        shape = len(images), *first.shape[1:]
        identity = f"{fingerprint(images)} {identity}"
        super().__init__(self.__getitem__, shape, identity, first.dtype, photo_digests(images))

    def __getitem__(self, index: slice | ArrayLike) -> NDArray[Any]:
        rows = self._rows(index)
        batch = self._convert(self._images[rows.ravel()]) if rows.size else np.empty(0, self.dtype)
        return batch.reshape(*rows.shape, *self.shape[1:])


def each_split(dataset: Dataset, change: Callable[[Split], Split]) -> Dataset:
    train, validation, test = (it and change(it) for it in (dataset.train, dataset.validation, dataset.test))
    return replace(dataset, train=train, validation=validation, test=test)


def resized(dataset: Dataset, shape: Shape, form: ImageFormat) -> Dataset:
    """At (H, W, C), as `gpuconv eval` would fit them. Photos of that size were decoded in that way."""
    target = nn.Identity()
    target.input_shapes, target.image_format = [tuple(shape)], form

    def convert(batch: NDArray[Any]) -> NDArray[Any]:
        return np.stack([*in_threads(lambda image: fitted(target, image), batch)])

    def change(split: Split) -> Split:
        if split.images.shape[1:] == tuple(shape) and (dataset.files or form.crop_fraction == 1):
            return split
        identity = f"{form.resize} {form.crop_fraction} {form.interpolation}"
        return Split(Converted(split.images, convert, identity), split.labels)

    return each_split(dataset, change)


def fed_to(model: nn.Module, dataset: Dataset) -> Dataset:
    """With the model's channel order, mean, scale and axes, and with no test photo that it has trained on."""
    form = model.image_format or ImageFormat()

    def change(split: Split) -> Split:
        first = np.asarray(split.images[:1])
        if model_inputs(model, first) is first:
            return split
        images = Converted(split.images, lambda batch: model_inputs(model, batch), str(form.to_json()))
        return Split(images, split.labels)

    return each_split(without_seen(dataset, model.seen_photos), change)


def blame_guessed_size(shape: Shape) -> AbstractContextManager[None]:
    """For a model that states no size, and is tried at the data's (H, W, C)."""
    height, width, channels = shape
    return blame(f"no --input was given, so pictures are {height}x{width} with {channels} channel(s)")
