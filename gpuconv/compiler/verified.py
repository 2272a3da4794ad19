"""The kernels that have passed verification: a file of digests for each adapter, driver and compiler."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

from gpuconv.cache import cache_folder
from gpuconv.gpu import Device, Shader


class Verified:
    """If the file cannot be read or written, kernels are only verified again."""

    def __init__(self, device: Device) -> None:
        self._path = cache_folder() / "verified" / f"{_digest(device.adapter.toolchain)}.txt"
        self._digests = set[str]()
        with suppress(OSError):
            self._digests.update(self._path.read_text("ascii", "replace").split())

    def __contains__(self, shaders: Sequence[Shader]) -> bool:
        return _digest(shaders) in self._digests

    def add(self, shaders: Sequence[Shader]) -> None:
        if shaders in self:
            return
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Appending loses nothing that another process has added.
            with self._path.open("a", encoding="ascii") as file:
                print(_digest(shaders), file=file)


def _digest(parts: Sequence[object]) -> str:
    return hashlib.sha256(repr(tuple(parts)).encode()).hexdigest()[:24]
