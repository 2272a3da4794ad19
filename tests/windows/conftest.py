"""These run on Windows alone. `scripts/windows.sh -m pytest tests/windows` runs them under Wine."""

import sys

import pytest

import gpuconv

if sys.platform != "win32":
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(autouse=True)
def _on_dx12(monkeypatch):
    if not any(adapter.backend == "D3D12" for adapter in gpuconv.devices()):
        pytest.fail("Windows always has a DX12 adapter, if only WARP, but none was found")
    monkeypatch.setenv("GPUCONV_DEVICE", "dx12")
