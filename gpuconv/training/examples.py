"""The inputs and targets that users pass, as arrays or as stand-ins that are read a batch at a time."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.errors import Error
from gpuconv.graph import Shape
from gpuconv.nn.samples import Samples, TensorSpec, as_inputs, real_array, specs_of

Inputs = ArrayLike | tuple[ArrayLike, ...]
"""One array, or a tuple of them for a model with several inputs, or a loss with several targets."""

_HASHED_BYTES = 16 << 20


def is_lazy(samples: object) -> bool:
    """Whether it is like `gpuconv.data.LazyImages`, which must never be converted whole."""
    return hasattr(samples, "fingerprint")


class BatchSpec(NamedTuple):
    """All that a compiled step depends on in a batch, except its length."""

    inputs: tuple[TensorSpec, ...]
    targets: tuple[TensorSpec, ...]


class Examples(NamedTuple):
    """Arrays of one length."""

    inputs: tuple[Samples, ...]
    targets: tuple[Samples, ...]

    @property
    def arrays(self) -> tuple[Samples, ...]:
        return *self.inputs, *self.targets

    @property
    def length(self) -> int:
        return len(self.inputs[0])

    @property
    def spec(self) -> BatchSpec:
        return BatchSpec(specs_of(self.inputs), specs_of(self.targets))

    def each(self, change: Callable[[Samples], Samples]) -> "Examples":
        return Examples(tuple(map(change, self.inputs)), tuple(map(change, self.targets)))


def as_examples(x: Inputs, y: Inputs) -> Examples:
    given = x if isinstance(x, tuple) else [x]
    inputs = [cast("Samples", part) if is_lazy(part) else as_inputs([part])[0] for part in given]
    if len({len(array) for array in inputs}) != 1:
        raise Error(f"pass inputs with one number of samples, not {[len(array) for array in inputs]}")
    targets = [cast("Samples", part) if is_lazy(part) else real_array("y", part) for part in _targets_in(y)]
    for array in targets:
        if array.shape[:1] != inputs[0].shape[:1] or 0 in array.shape:
            raise Error(
                f"x has {len(inputs[0])} samples, but y has shape {array.shape}. "
                "Pass at least one sample, and a target for each."
            )
    return Examples(tuple(inputs), tuple(targets))


def _targets_in(y: Any) -> Sequence[Any]:
    """A tuple of arrays is several targets. So is a list of tensors, which a DataLoader makes of one."""
    if not isinstance(y, tuple | list) or not y or not all(getattr(part, "shape", ()) for part in y):
        return [y]
    return y if isinstance(y, tuple) or not any(isinstance(part, np.ndarray) for part in y) else [y]


def fingerprint(samples: Any) -> str:
    """A digest of the values as the device gets them, whatever their strides or their type on the host."""
    if is_lazy(samples):
        return str(samples.fingerprint())
    dtype = np.dtype(np.uint8 if samples.dtype == np.uint8 else np.float32)
    digest, rows = hashlib.sha256(), max(1, _HASHED_BYTES // (samples[:1].size * dtype.itemsize))
    for start in range(0, len(samples), rows):
        digest.update(np.ascontiguousarray(samples[start : start + rows], dtype).data)
    return digest.hexdigest()


class _Centres:
    """The middle of each image, for showing to a model that was trained on crops."""

    def __init__(self, images: Samples, sample_shape: Shape) -> None:
        self._images = images
        self.shape, self.dtype = (len(images), *sample_shape), images.dtype

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, rows: Any) -> Samples:
        images: Samples = self._images[rows]
        for axis, size in enumerate(self.shape[1:], 1 - len(self.shape)):
            places = np.arange(size) + (images.shape[axis] - size) // 2
            inside = (places >= 0) & (places < images.shape[axis])
            images = images.take(places, axis, mode="clip") * inside.reshape(-1, *[1] * (-1 - axis))
        return images

    def fingerprint(self) -> str:
        return f"{fingerprint(self._images)} {self.shape}"


def centred(examples: Examples, sample_shape: Shape) -> Examples:
    """The examples, with their first input cut to the shape that the model takes."""
    images, *others = examples.inputs
    if images.shape[1:] == sample_shape:
        return examples
    return examples._replace(inputs=(cast("Samples", _Centres(images, sample_shape)), *others))
