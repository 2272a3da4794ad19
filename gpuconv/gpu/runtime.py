"""The WebGPU implementation under a Device: wgpu here, and Dawn in dawn.py.

Both are reached past their Python layers, by private names, so pyproject.toml caps their versions.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import wgpu

from gpuconv.gpu.dx12 import without_aliases
from gpuconv.gpu.process import disown_driver
from gpuconv.gpu.target import MatrixShape

_TURN_SECONDS = 0.25
# On Metal, wgpu waits for ever for work that the watchdog has killed. A submission takes under a second.
_METAL_PATIENCE_SECONDS = 60.0


class Shader(NamedTuple):
    source: str
    binding_types: tuple[str, ...]


class Dispatch(NamedTuple):
    pipeline: wgpu.GPUComputePipeline
    bind_group: wgpu.GPUBindGroup
    grid: tuple[int, int]


class Runtime(ABC):
    """One adapter, as one implementation offers it."""

    api: ModuleType
    """The package with wgpu-py's interface."""
    native: ModuleType
    """Its module that holds the C interface."""
    features: set[str]
    matrix: MatrixShape | None = None

    @abstractmethod
    def request_device(self, features: Sequence[str], limits: Mapping[str, int]) -> wgpu.GPUDevice: ...

    @abstractmethod
    def compile(self, device: wgpu.GPUDevice, shaders: Iterable[Shader]) -> Iterator[wgpu.GPUComputePipeline]:
        """On several threads, and with no run-time checks on indices and loops: see compiler/poison.py."""

    @abstractmethod
    def nanoseconds_per_tick(self, device: wgpu.GPUDevice) -> float: ...

    def wait_for(self, promise: wgpu.GPUPromise) -> None:
        promise.sync_wait()

    def surface_formats(self, surface: wgpu.GPUCanvasContext, device: wgpu.GPUDevice) -> set[str]:
        """Empty if the device cannot present there. The Python layers then make some up, and wgpu aborts."""
        native = self.native
        found = native.ffi.new("WGPUSurfaceCapabilities *")
        native.lib.wgpuSurfaceGetCapabilities(surface._surface_id, device.adapter._internal, found)
        names = native.enum_int2str["TextureFormat"]
        formats = {names.get(found.formats[index], "") for index in range(found.formatCount)}
        native.lib.wgpuSurfaceCapabilitiesFreeMembers(found[0])
        return formats

    def record(self, compute: wgpu.GPUComputePassEncoder, work: Iterable[Dispatch]) -> None:
        """These calls only append to a list, which `finish` validates, so their wrappers add only time."""
        lib, null, encoder = self.native.lib, self.native.ffi.NULL, compute._internal
        for pipeline, bind_group, (across, down) in work:
            lib.wgpuComputePassEncoderSetPipeline(encoder, pipeline._internal)
            lib.wgpuComputePassEncoderSetBindGroup(encoder, 0, bind_group._internal, 0, null)
            lib.wgpuComputePassEncoderDispatchWorkgroups(encoder, across, down, 1)


def pipeline_descriptor(
    device: wgpu.GPUDevice, shader: Shader, module: wgpu.GPUShaderModule
) -> dict[str, Any]:
    # The layout is explicit because "auto" drops unused bindings.
    entries = [
        {"binding": slot, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
        for slot, kind in enumerate(shader.binding_types)
    ]
    layouts = [device.create_bind_group_layout(entries=entries)]
    return {
        "layout": device.create_pipeline_layout(bind_group_layouts=layouts),
        "compute": {"module": module, "entry_point": "main"},
    }


class Wgpu(Runtime):
    def __init__(self, adapter: wgpu.GPUAdapter) -> None:
        from wgpu.backends.wgpu_native import _api

        self.api, self.native, self.features = wgpu, _api, adapter.features
        self._adapter, self._backend = adapter, adapter.info["backend_type"]

    def request_device(self, features: Sequence[str], limits: Mapping[str, int]) -> wgpu.GPUDevice:
        return self._adapter.request_device_sync(required_features=features, required_limits=dict(limits))

    def compile(self, device: wgpu.GPUDevice, shaders: Iterable[Shader]) -> Iterator[wgpu.GPUComputePipeline]:
        threads = ThreadPoolExecutor(os.cpu_count())
        try:
            yield from threads.map(partial(self._pipeline, device), shaders)
        finally:
            threads.shutdown(cancel_futures=True)

    def wait_for(self, promise: wgpu.GPUPromise) -> None:
        """In short turns, during which Windows holds Ctrl-C back. Time spent suspended does not count."""
        turns = 0
        while not promise._thread_event.wait(_TURN_SECONDS):
            turns += 1
            if self._backend == "Metal" and turns * _TURN_SECONDS > _METAL_PATIENCE_SECONDS:
                # Releasing anything would wait for the same work.
                disown_driver()
                raise RuntimeError("its work never finished, as when macOS stops it for taking too long")
        promise.sync_wait()

    def _pipeline(self, device: wgpu.GPUDevice, shader: Shader) -> wgpu.GPUComputePipeline:
        native = self.native
        code = without_aliases(shader.source) if self._backend == "D3D12" else shader.source
        source = native.new_struct_p("WGPUShaderSourceWGSL *", code=native.to_c_string_view(code))
        source.chain.sType = native.lib.WGPUSType_ShaderSourceWGSL
        descriptor = native.new_struct_p(
            "WGPUShaderModuleDescriptor *", nextInChain=native.ffi.cast("WGPUChainedStruct *", source)
        )
        trusted = native.libf.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, 0)
        module = native.GPUShaderModule("", trusted, device)
        return device.create_compute_pipeline(**pipeline_descriptor(device, shader, module))

    def nanoseconds_per_tick(self, device: wgpu.GPUDevice) -> float:
        return float(self.native.lib.wgpuQueueGetTimestampPeriod(device.queue._internal))
