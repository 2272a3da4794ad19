"""The least that WebGPU promises."""

from dataclasses import replace

from gpuconv.gpu import Device
from gpuconv.gpu.runtime import Wgpu

DEFAULT_LIMITS = {
    "max-buffer-size": 256 << 20,
    "max-storage-buffer-binding-size": 128 << 20,
    "max-uniform-buffer-binding-size": 64 << 10,
    "max-storage-buffers-per-shader-stage": 8,
    "max-uniform-buffers-per-shader-stage": 12,
    "min-storage-buffer-offset-alignment": 256,
    "min-uniform-buffer-offset-alignment": 256,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
    "max-compute-workgroups-per-dimension": 65_535,
}


def modest_device(adapter, kind, schedule=None, limits=None, features=False):
    """A new device with no optional feature, which gets the shaders for this kind of adapter."""
    cooperates = schedule == "staged" if schedule else kind != "software"
    limits = DEFAULT_LIMITS | (limits or {})
    return Device(replace(adapter, kind=kind), Wgpu(adapter.handle), cooperates, limits, features)
