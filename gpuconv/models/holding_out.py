"""A validation split for data that has none, so that no epoch is chosen by the test images."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuconv.data import Dataset, LazyImages, Split
from gpuconv.errors import Error
from gpuconv.training.examples import fingerprint

_ONE_IN = 10


class _Subset(LazyImages):
    def __init__(self, images: LazyImages, rows: NDArray[np.intp]) -> None:
        self._images, self._chosen = images, rows
        identity = f"{images.fingerprint()} {fingerprint(rows)}"
        super().__init__(self.__getitem__, (len(rows), *images.shape[1:]), identity, images.dtype)

    def __getitem__(self, index: slice | ArrayLike) -> NDArray[Any]:
        return self._images[self._chosen[self._rows(index)]]


def with_validation(dataset: Dataset, train: Split) -> Dataset:
    """A tenth of each class, rounded up, the same whatever the run's seed. A class keeps one to train on."""
    images, labels = train
    order = np.lexsort((np.random.default_rng(0).permutation(len(labels)), labels))
    places = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    held = np.sort(order[places % _ONE_IN == 1])
    if not held.size:
        raise Error(
            f"{dataset.name} has one training image for each class, which leaves none to choose an epoch by. "
            "Add images, or a validation split."
        )
    parts = {"train": np.setdiff1d(order, held), "validation": held}
    splits = {
        name: Split(_Subset(images, rows) if isinstance(images, LazyImages) else images[rows], labels[rows])
        for name, rows in parts.items()
    }
    files = dict(dataset.files)
    if names := files.get("train"):
        files |= {name: tuple(names[row] for row in rows) for name, rows in parts.items()}
    return replace(dataset, train=splits["train"], validation=splits["validation"], files=files)
