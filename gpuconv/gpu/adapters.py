"""Finding the adapters of this machine and choosing one."""

import os
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import wgpu

from gpuconv.errors import Error
from gpuconv.gpu.backend import load_backend
from gpuconv.gpu.process import claim_driver

# Both in order of preference. Vulkan precedes DX12, whose kernels have to be verified.
_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "Unknown": "other", "CPU": "software"}
_BACKENDS = ("Vulkan", "Metal", "D3D12", "OpenGL")

_INSTALL = {
    "linux": "Install your GPU's Vulkan driver, or Mesa's, which also has a software adapter: "
    "'sudo apt install mesa-vulkan-drivers' (Debian, Ubuntu), 'sudo dnf install mesa-vulkan-drivers' "
    "(Fedora) or 'sudo pacman -S vulkan-radeon vulkan-intel vulkan-swrast' (Arch).",
    "darwin": "gpuconv needs a Mac with Metal. In a virtual machine, turn on graphics acceleration.",
    "win32": "Install the current graphics driver from AMD, Intel or NVIDIA; it brings Vulkan and DX12.",
}


@dataclass(frozen=True)
class Adapter:
    """A GPU, or a software stand-in for one, as one graphics API offers it."""

    index: int
    name: str
    backend: str
    kind: str
    driver: str
    handle: wgpu.GPUAdapter = field(repr=False, compare=False)

    @property
    def is_software(self) -> bool:
        return self.kind == "software"

    @property
    def compiler(self) -> str:
        """Adapters that agree in this share a shader compiler, and its faults."""
        return self.backend if self.backend == "D3D12" else f"{self.backend} {self.driver}"

    @property
    def has_suspect_compiler(self) -> bool:
        """FXC is known to miscompile, and a program that used wgpu first may have loaded any DXC."""
        return self.backend == "D3D12"

    @property
    def toolchain(self) -> tuple[str, ...]:
        """All that turns WGSL into machine code. What is remembered of a shader holds while this stays."""
        return self.name, self.backend, self.driver, wgpu.__version__

    def __str__(self) -> str:
        return f"{self.name} ({self.backend})"


def devices() -> list[Adapter]:
    """The adapters of this machine, best first."""
    claim_driver()
    return list(_enumerate())


@cache
def _enumerate() -> tuple[Adapter, ...]:
    def kind(handle: wgpu.GPUAdapter) -> str:
        return _KINDS.get(handle.info["adapter_type"], "other")

    def rank(handle: wgpu.GPUAdapter) -> tuple[int, int]:
        return list(_KINDS.values()).index(kind(handle)), _BACKENDS.index(handle.info["backend_type"])

    load_backend()
    usable = [
        found for found in wgpu.gpu.enumerate_adapters_sync() if found.info["backend_type"] in _BACKENDS
    ]
    return tuple(
        Adapter(
            index, found.info["device"], found.info["backend_type"], kind(found), _driver(found.info), found
        )
        for index, found in enumerate(sorted(usable, key=rank))
    )


def _driver(info: Mapping[str, str]) -> str:
    """wgpu describes neither DX12's drivers nor Metal's, which are a part of macOS."""
    if info["backend_type"] == "D3D12":
        # The driver's version is in place of the vendor.
        return f"{info['vendor']}, {load_backend()}"
    return f"macOS {platform.mac_ver()[0]}" if info["backend_type"] == "Metal" else info["description"]


def choose_adapter(selector: int | str | None) -> Adapter:
    """The adapter with this index, or the best one with this text in its name or backend."""
    adapters = devices()
    if not adapters:
        raise Error(f"No GPU adapter was found. {_INSTALL.get(sys.platform, _INSTALL['linux'])}")
    wanted = str(os.environ.get("GPUCONV_DEVICE", "") if selector is None else selector).strip().lower()
    by_index = [adapter for adapter in adapters if str(adapter.index) == wanted]
    # One digit is always an index; more may be a model number, such as 7900.
    by_text = [] if wanted.isdigit() and len(wanted) == 1 else adapters
    matches = by_index or [each for each in by_text if wanted.replace("dx12", "d3d12") in str(each).lower()]
    if not matches:
        origin = "GPUCONV_DEVICE" if selector is None else "device"
        choices = "; ".join(f"{adapter.index}: {adapter}" for adapter in adapters)
        raise Error(f"{origin} is {wanted!r}, which matches no adapter. Choose one of {choices}")
    return matches[0]
