"""The tuner's findings: one small file for each adapter, driver and version of the shaders."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib.resources import files

from gpuconv.atomic import replacing
from gpuconv.cache import cache_folder
from gpuconv.gpu import Device


class Findings:
    """A choice, as a list of numbers, for each problem. Readers use it only if it is a candidate."""

    def __init__(self, device: Device) -> None:
        identity = repr((device.adapter.toolchain, device.target, _shader_digest()))
        self.path = cache_folder() / "tuning" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
        self.choices = self._read()

    def _read(self) -> dict[str, object]:
        with suppress(OSError, ValueError, RecursionError):
            if isinstance(found := json.loads(self.path.read_bytes()), dict):
                return found
        return {}

    def add(self, problem: str, choice: tuple[int, ...]) -> None:
        """Raises Error if the file cannot be written."""
        # Another process may have added its own since this one read the file.
        self.choices = {**self._read(), problem: list(choice)}
        with replacing(self.path) as file:
            file.write(json.dumps(self.choices, indent=0).encode())


@cache
def _shader_digest() -> str:
    digest = hashlib.sha256()
    for folder in "conv", "gemm", "winograd":
        for shader in sorted(files("gpuconv.wgsl").joinpath(folder).iterdir(), key=lambda it: it.name):
            digest.update(shader.read_bytes())
    return digest.hexdigest()
