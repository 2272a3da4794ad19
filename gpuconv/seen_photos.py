"""The record of the photos that a model was trained on, so that none of them is ever scored as held out."""

import base64
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.errors import Error

Digests = NDArray[np.uint64]
"""(N, 2): for each photo, one of its pixels and one of its file's place."""

# Their base64 must fit in the 100 MB of a safetensors header.
_MOST_DIGESTS = 8_000_000


@dataclass(frozen=True)
class SeenPhotos:
    """A photo is known by its pixels, wherever it is moved, and by its place, however it is edited."""

    digests: bytes = field(default=b"", repr=False)
    """Sorted little-endian uint64s."""
    complete: bool = True
    """False once the model has trained on arrays, which may have come from any photos."""

    def including(self, digests: Digests | None) -> "SeenPhotos":
        """None stands for images of unknown origin."""
        if digests is None:
            return SeenPhotos(self.digests, False)
        joined = np.union1d(self._array(), digests)
        if len(joined) > _MOST_DIGESTS:
            return SeenPhotos(b"", False)
        return SeenPhotos(joined.astype("<u8").tobytes(), self.complete)

    def among(self, digests: Digests) -> NDArray[np.bool]:
        """(N,): whether each of these photos was seen."""
        return np.asarray(np.isin(digests, self._array()).any(axis=1))

    def to_json(self) -> dict[str, Any]:
        return {"base64": base64.b64encode(self.digests).decode(), "complete": self.complete}

    @classmethod
    def from_json(cls, record: Any) -> "SeenPhotos":
        try:
            digests = np.frombuffer(base64.b64decode(record["base64"], validate=True), "<u8")
            return cls(digests.tobytes(), record["complete"] is True)
        except (KeyError, TypeError, ValueError):
            raise Error("its record of the training photos is damaged. Copy it again.") from None

    def _array(self) -> Digests:
        return np.frombuffer(self.digests, "<u8")
