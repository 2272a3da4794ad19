"""The images that the viewer shows to the network."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuconv.data import Dataset
from gpuconv.data.class_matching import match_classes
from gpuconv.errors import Error
from gpuconv.images import fitted, image_files, model_inputs, read_image
from gpuconv.images.class_names import check_class_names
from gpuconv.images.reading import Pixels
from gpuconv.nn import Module
from gpuconv.nn.samples import Samples

MOST_FILES = 1000


class Probe(NamedTuple):
    name: str
    inputs: Sequence[Samples]
    """A batch of one for each of the model's inputs."""
    picture: Pixels
    label: int | None = None


class Probes:
    """A numbered set, each of which is prepared when it is wanted, and then any files that were added."""

    def __init__(self, model: Module, count: int, load: Callable[[int], Probe], has_labels: bool) -> None:
        self.has_labels = has_labels
        self._model = model
        self._count = count
        self._load = load
        self._files: list[tuple[str, Pixels]] = []

    @classmethod
    def from_arrays(cls, model: Module, inputs: Sequence[Samples], labels: Samples | None) -> "Probes":
        check_class_names(model)

        def load(index: int) -> Probe:
            picture = _as_picture(inputs[0][index], model.channels_first)
            label = None if labels is None else int(labels[index].item())
            return Probe("", [array[index : index + 1] for array in inputs], picture, label)

        return cls(model, len(inputs[0]), load, labels is not None)

    @classmethod
    def from_dataset(cls, model: Module, dataset: Dataset, labelled: bool) -> "Probes":
        split = dataset.test or dataset.train
        assert split is not None

        names = model.class_names or dataset.classes
        outputs = match_classes(dataset, set(split.labels.tolist()), names, len(names)) if labelled else {}

        def load(index: int) -> Probe:
            # Photos are fitted as they are read, and fitting them again would crop them twice.
            picture = split.images[index] if dataset.files else fitted(model, split.images[index])
            label = outputs.get(int(split.labels[index]))
            return Probe("", [model_inputs(model, picture[None])], picture, label)

        return cls(model, len(split.labels), load, labelled)

    @classmethod
    def from_files(cls, model: Module, paths: Iterable[Path]) -> "Probes":
        probes = cls(model, 0, list[Probe]().__getitem__, has_labels=False)
        probes.add_files(paths)
        return probes

    def add_files(self, paths: Iterable[Path]) -> int:
        """Add all of these pictures and folders, or none of them. Returns the number of the first."""
        files = list(islice(image_files(paths), MOST_FILES + 1))
        if len(self._files) + len(files) > MOST_FILES:
            raise Error(f"the viewer holds at most {MOST_FILES:,} picture files. Choose fewer.")
        pictures = [(file.name, fitted(self._model, read_image(file))) for file in files]
        self._prepare(*pictures[0])  # A model that refuses pictures says so now, before any is kept.
        self._files += pictures
        return len(self) - len(pictures)

    def __len__(self) -> int:
        return self._count + len(self._files)

    def __getitem__(self, index: int) -> Probe:
        return self._load(index) if index < self._count else self._prepare(*self._files[index - self._count])

    def _prepare(self, name: str, picture: Pixels) -> Probe:
        return Probe(name, [model_inputs(self._model, picture[None])], picture)


def _as_picture(sample: Samples, channels_first: bool) -> Pixels:
    """Any sample as something to look at: (H, W, 3), or else grey (H, W, 1)."""
    if sample.dtype != np.uint8:
        values = sample.astype(np.float64) - float(sample.min())
        sample = np.rint(values * 255 / (values.max() or 1)).astype(np.uint8)
    if sample.ndim == 2:
        return sample[..., None]
    if sample.ndim != 3:
        side = math.ceil(math.sqrt(sample.size))
        return np.pad(sample.ravel(), (0, -sample.size % side)).reshape(-1, side, 1)
    image = sample.transpose(1, 2, 0) if channels_first else sample
    return image if image.shape[2] == 3 else np.asarray(image.mean(2, keepdims=True), np.uint8)
