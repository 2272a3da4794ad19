import subprocess
import sys

import pytest

import gpuconv
from gpuconv.gpu import adapters, open_device
from gpuconv.gpu.adapters import Adapter, choose_adapter

MACHINE = (
    Adapter(0, "Radeon RX 7900", "Vulkan", "discrete", "", None),
    Adapter(1, "Intel UHD 630", "D3D12", "integrated", "", None),
    Adapter(2, "llvmpipe", "Vulkan", "software", "", None),
)


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(adapters, "_enumerate", lambda: MACHINE)
    monkeypatch.delenv("GPUCONV_DEVICE", raising=False)


@pytest.mark.parametrize(
    ("selector", "index"), [(None, 0), (2, 2), ("1", 1), ("INTEL", 1), ("dx12", 1), ("vulkan", 0), ("630", 1)]
)
def test_choice(machine, selector, index):
    assert choose_adapter(selector).index == index


def test_the_variable_chooses_unless_the_caller_does(machine, monkeypatch):
    monkeypatch.setenv("GPUCONV_DEVICE", "llvm")
    assert (choose_adapter(None).index, choose_adapter(0).index) == (2, 0)


@pytest.mark.parametrize("selector", [7, "nvidia"])
def test_no_match_lists_the_choices(machine, selector):
    with pytest.raises(gpuconv.Error, match=r"matches no adapter\. Choose one of 0: Radeon"):
        choose_adapter(selector)


@pytest.mark.parametrize(
    ("system", "advice"),
    [("linux", "apt install mesa-vulkan-drivers"), ("darwin", "Metal"), ("win32", "driver")],
)
def test_no_adapter_says_what_to_install(monkeypatch, system, advice):
    monkeypatch.setattr(adapters, "_enumerate", tuple)
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(gpuconv.Error, match=advice):
        choose_adapter(None)


def test_the_schedule_follows_the_adapter():
    device = open_device()
    assert device.target.schedule == ("direct" if device.adapter.is_software else "staged")


def test_import_is_light():
    heavy = (
        "onnx",
        "PIL",
        "matplotlib",
        "glfw",
        "imgui_bundle",
        "huggingface_hub",
        "wgpu.backends.wgpu_native",
    )
    code = f"import sys, gpuconv; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_drivers_that_wgpu_leaves_blank_are_named(monkeypatch):
    monkeypatch.setattr("platform.mac_ver", lambda: ("15.2", (), "arm64"))
    assert adapters._driver({"backend_type": "Metal", "description": "", "vendor": ""}) == "macOS 15.2"
    dx12 = adapters._driver({"backend_type": "D3D12", "description": "", "vendor": "32.0.21.1"})
    assert dx12.startswith("32.0.21.1, ")
