"""Adapters, devices and shader templates: all that touches wgpu directly."""

from gpuconv.gpu.adapters import Adapter, devices
from gpuconv.gpu.device import Device
from gpuconv.gpu.opening import DeviceChoice, open_device
from gpuconv.gpu.runtime import Dispatch, Shader
from gpuconv.gpu.target import Schedule, Target

__all__ = [
    "Adapter",
    "Device",
    "DeviceChoice",
    "Dispatch",
    "Schedule",
    "Shader",
    "Target",
    "devices",
    "open_device",
]
