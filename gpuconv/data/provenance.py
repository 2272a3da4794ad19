"""What a model keeps of its training data: which photos those were, and how their pixels were scaled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.images.scales import learn_scale
from gpuconv.nn import Module
from gpuconv.seen_photos import Digests, SeenPhotos
from gpuconv.text import warn

from .dataset import Dataset, Split
from .lazy import LazyImages

_IMAGES_SAMPLED, _PIXELS_SAMPLED = 8, 512


def record_training(model: Module, inputs: Sequence[Any], data: object = None) -> None:
    """`data` is what the inputs and their targets were given as."""
    images = inputs[0]
    digests = photo_digests(images) if isinstance(data, Split) or isinstance(images, LazyImages) else None
    model.seen_photos = (model.seen_photos or SeenPhotos()).including(digests)
    record_scale(model, inputs)


def record_scale(model: Module, inputs: Sequence[Any]) -> None:
    if len(inputs) == 1 and (pixels := _some_pixels(inputs[0], model.channels_first)) is not None:
        learn_scale(model, pixels)


def photo_digests(images: NDArray[Any] | LazyImages) -> Digests | None:
    """For a data set's images. Those that it holds as an array did not come from photos."""
    return images.photo_digests if isinstance(images, LazyImages) else np.empty((0, 2), np.uint64)


def _some_pixels(images: Any, channels_first: bool) -> NDArray[Any] | None:
    """(N, C), or None if these are not grey or colour pictures."""
    shape = images.shape
    channels = 1 if len(shape) == 3 else shape[1 if channels_first else -1]
    if len(shape) not in {3, 4} or channels not in {1, 3}:
        return None
    if images.dtype == np.uint8:
        return np.empty((0, channels), np.uint8)
    if not isinstance(images, np.ndarray):
        images = images[:: max(1, len(images) // _IMAGES_SAMPLED)]
    images = images[..., None] if len(shape) == 3 else np.moveaxis(images, 1 if channels_first else -1, -1)
    places = np.random.default_rng(0).integers(images.shape[:3], size=(_PIXELS_SAMPLED, 3))
    return np.asarray(images[tuple(places.T)])


def unseen_rows(split: Split, seen: SeenPhotos | None) -> NDArray[np.intp]:
    digests = photo_digests(split.images)
    if seen is None or digests is None or not len(digests):
        return np.arange(len(split.labels))
    return np.flatnonzero(~seen.among(digests))


def without_seen(dataset: Dataset, seen: SeenPhotos | None) -> Dataset:
    """Less the validation and test photos that the model was trained on in an earlier run."""
    parts, files = {"validation": dataset.validation, "test": dataset.test}, dict(dataset.files)
    for name, split in parts.items():
        if split is None or len(rows := unseen_rows(split, seen)) == len(split.labels):
            continue
        warn(f"left out {len(split.labels) - len(rows):,} {name} photos that the model has trained on.")
        parts[name] = split.take(rows) if len(rows) else None
        if name in files:
            files[name] = tuple(files[name][row] for row in rows)
    validation, test = parts.values()
    return replace(dataset, validation=validation, test=test, files=files)
