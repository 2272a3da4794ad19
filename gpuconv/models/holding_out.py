"""A validation split for data that has none, so that no epoch is chosen by the test images."""

from dataclasses import replace

import numpy as np

from gpuconv.data import Dataset, Split
from gpuconv.errors import Error

_ONE_IN = 10


def with_validation(dataset: Dataset, train: Split) -> Dataset:
    """A tenth of each class, rounded up, the same whatever the run's seed. A class keeps one to train on."""
    labels = train.labels
    order = np.lexsort((np.random.default_rng(0).permutation(len(labels)), labels))
    places = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    held = np.sort(order[places % _ONE_IN == 1])
    if not held.size:
        raise Error(
            f"{dataset.name} has one training image for each class, which leaves none to choose an epoch by. "
            "Add images, or a validation split."
        )
    parts = {"train": np.setdiff1d(order, held), "validation": held}
    files = dict(dataset.files)
    if names := files.get("train"):
        files |= {name: tuple(names[row] for row in rows) for name, rows in parts.items()}
    return replace(dataset, train=train.take(parts["train"]), validation=train.take(held), files=files)
