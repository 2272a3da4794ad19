"""Images that are decoded when they are asked for."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpuconv.errors import Error
from gpuconv.seen_photos import Digests

from .files import MAX_ARRAY_BYTES

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(os.cpu_count() or 1, 16)
_QUEUED = 256


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on every core, a few hundred items at a time. Pillow releases the GIL while it works."""
    remaining = iter(items)
    with ThreadPoolExecutor(_THREADS, "gpuconv-decode") as pool:
        while some := list(islice(remaining, _QUEUED)):
            yield from pool.map(function, some)


class LazyImages:
    """Stands in for an array that need not fit in memory. Any thread may index its first axis.

    `read(row)` gives one sample, the same each time. `identity` stands for the contents of them all.
    `photo_digests` says which photos they are, if that is known.
    """

    def __init__(
        self,
        read: Callable[[int], NDArray[Any]],
        shape: tuple[int, ...],
        identity: str,
        dtype: DTypeLike = np.uint8,
        photo_digests: Digests | None = None,
    ) -> None:
        self.photo_digests = photo_digests
        self._read = read
        self._identity = identity
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        self.ndim = len(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice | ArrayLike) -> NDArray[Any]:
        rows = self._rows(index)
        batch = np.empty((rows.size, *self.shape[1:]), self.dtype)
        for place, sample in enumerate(in_threads(self._read, rows.ravel().tolist())):
            batch[place] = sample
        return batch.reshape(*rows.shape, *self.shape[1:])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if (size := math.prod(self.shape) * self.dtype.itemsize) > MAX_ARRAY_BYTES:
            raise Error(
                f"these {len(self):,} images would take {size:,} bytes as one array. "
                "Take them a batch at a time, as in images[:128]."
            )
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"LazyImages(shape={self.shape}, dtype={self.dtype})"

    def fingerprint(self) -> str:
        """Changes with the images' contents, order or size, but not with the place they are kept."""
        return hashlib.sha256(f"{self._identity} {self.shape} {self.dtype}".encode()).hexdigest()

    def map(
        self, function: Callable[[NDArray[Any]], ArrayLike], sample_shape: tuple[int, ...], dtype: DTypeLike
    ) -> "LazyImages":
        """These images through `function`, which takes a batch and gives one, treating each sample alike."""

        def read(row: int) -> NDArray[Any]:
            batch = np.asarray(function(self._read(row)[np.newaxis]))
            if batch.shape != (1, *sample_shape):
                raise Error(f"the function gave {batch.shape} for a batch of one, not {(1, *sample_shape)}")
            sample: NDArray[Any] = batch[0]
            return sample

        return LazyImages(read, (len(self), *sample_shape), self.fingerprint(), dtype, self.photo_digests)

    def take(self, index: slice | ArrayLike) -> "LazyImages":
        """Some of these images, still undecoded."""
        rows, digests = self._rows(index).ravel(), self.photo_digests
        identity = f"{self.fingerprint()} {hashlib.sha256(rows.astype('<i8').tobytes()).hexdigest()}"
        return LazyImages(
            lambda row: self._read(int(rows[row])),
            (len(rows), *self.shape[1:]),
            identity,
            self.dtype,
            digests[rows] if digests is not None and len(digests) else digests,
        )

    def _rows(self, index: slice | ArrayLike) -> NDArray[np.intp]:
        if isinstance(index, slice):
            return np.arange(*index.indices(len(self)))
        if isinstance(index, tuple):
            raise IndexError("only the first axis can be indexed: take images[rows], then index that")
        rows = np.asarray(index)
        if rows.dtype == bool and rows.shape == (len(self),):
            return np.flatnonzero(rows)
        if rows.size and (rows.dtype.kind not in "iu" or rows.min() < -len(self) or rows.max() >= len(self)):
            raise IndexError(f"rows must be whole numbers below {len(self):,}")
        whole_rows = rows.astype(np.intp)
        return np.where(whole_rows < 0, whole_rows + len(self), whole_rows)
