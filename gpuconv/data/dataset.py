"""What every reader returns."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .lazy import LazyImages

_SPLITS = {"train": "train|training", "validation": "val|valid|validation|dev", "test": "test|testing"}


class Split(NamedTuple):
    """Images (N, H, W, C) and the class index (N,) of each."""

    images: NDArray[np.uint8] | LazyImages
    labels: NDArray[np.int64]

    def take(self, rows: NDArray[np.intp]) -> "Split":
        images = self.images.take(rows) if isinstance(self.images, LazyImages) else self.images[rows]
        return Split(images, self.labels[rows])


class Unreadable(NamedTuple):
    path: str
    reason: str


@dataclass(frozen=True)
class Dataset:
    """At least one of `train` and `test` is present, and `classes[label]` names a label."""

    name: str
    train: Split | None
    test: Split | None
    classes: tuple[str, ...]
    validation: Split | None = None
    """Only where the data has three parts. Training should then watch this one, and leave `test` unseen."""
    unreadable: tuple[Unreadable, ...] = ()
    """The photos that were left out."""
    held_out: bool = False
    """Whether `test` was set aside from photos that came with no split."""
    files: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """For photos, the file of each image in "train", "validation" and "test"."""
    repeated: tuple[str, ...] = ()
    """The validation and test photos that were left out because an earlier split has the same picture."""


def split_named(name: str) -> str | None:
    """Which of "train", "validation" and "test" a name such as Training, val or test_set stands for."""
    for split, words in _SPLITS.items():
        if re.fullmatch(rf"({words})([ _-]?(set|data|images|labels|\d+))?", name, re.IGNORECASE):
            return split
    return None


def from_splits(name: str, splits: Mapping[str, Split], classes: tuple[str, ...]) -> Dataset:
    """Where there is no test split, the validation split serves as one."""
    if "test" not in splits:
        return Dataset(name, splits.get("train"), splits.get("validation"), classes)
    return Dataset(name, splits.get("train"), splits["test"], classes, splits.get("validation"))


def numbered_classes(count: int) -> tuple[str, ...]:
    """Names for the classes of a data set that gives none."""
    return tuple(map(str, range(count)))


def sorted_classes(names: Iterable[str]) -> tuple[str, ...]:
    """The distinct names in order: by value if all are numbers, so that class 10 follows class 9."""
    ordered = sorted(set(names))
    if all(name.isdecimal() for name in ordered):
        ordered.sort(key=lambda name: (len(name.lstrip("0")), name.lstrip("0")))
    return tuple(ordered)
