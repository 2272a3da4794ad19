"""Dawn, Chrome's WebGPU implementation. It reaches matrix cores, which wgpu cannot."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.util import find_spec

import wgpu

from gpuconv.gpu.adapters import Adapter, devices
from gpuconv.gpu.runtime import Runtime, Shader, pipeline_descriptor
from gpuconv.gpu.target import MatrixShape

_MATRIX_FEATURES = {"chromium-experimental-subgroup-matrix", "shader-f16", "subgroups"}
_SIZE_CONTROL = "subgroup-size-control"
# With it, dropping a buffer is safe on any thread.
_THREAD_SAFETY = "implicit-device-synchronization"


class Dawn(Runtime):
    def __init__(self, adapter: Adapter, matrix: MatrixShape) -> None:
        import wgpudawn
        from wgpudawn.backends.dawn import _api

        self._adapter, self.matrix = adapter, matrix
        self.api, self.native, self.features = wgpudawn, _api, _twin(adapter).features

    def request_device(self, features: Sequence[str], limits: Mapping[str, int]) -> wgpu.GPUDevice:
        wanted = {*features, *_MATRIX_FEATURES, *({_SIZE_CONTROL, _THREAD_SAFETY} & self.features)}
        # One of Dawn's adapters opens only one device, so each gets a new one.
        return _twin(self._adapter).request_device_sync(
            required_features=sorted(wanted), required_limits=dict(limits)
        )

    def compile(self, device: wgpu.GPUDevice, shaders: Iterable[Shader]) -> Iterator[wgpu.GPUComputePipeline]:
        promises = [
            device.create_compute_pipeline_async(
                **pipeline_descriptor(device, shader, device.create_shader_module(code=shader.source))
            )
            for shader in shaders
        ]
        return (promise.sync_wait() for promise in promises)

    def nanoseconds_per_tick(self, device: wgpu.GPUDevice) -> float:
        return 1.0


@cache
def with_matrix_cores(adapter: Adapter) -> Dawn | None:
    """None without the extra `matrix`, or if the adapter cannot multiply f16 matrices into f32."""
    # Dawn lists identical cards once, as the first of them.
    first_of_its_kind = next(
        other for other in devices() if _identity(other.handle) == _identity(adapter.handle)
    )
    if find_spec("wgpudawn") is None or first_of_its_kind.index != adapter.index:
        return None
    from wgpudawn.backends.dawn.extras import get_adapter_properties

    twin = _twin(adapter)
    if twin is None or not twin.features >= _MATRIX_FEATURES:
        return None
    shapes = [
        MatrixShape(
            config["m"],
            config["n"],
            config["k"],
            config["max_subgroup_size"],
            fixes_subgroup_size=config["min_subgroup_size"] < config["max_subgroup_size"],
        )
        for config in get_adapter_properties(twin)["subgroup_matrix_configs"]
        if (config["component_type"], config["result_component_type"]) == ("f16", "f32")
    ]
    usable = [shape for shape in shapes if _SIZE_CONTROL in twin.features or not shape.fixes_subgroup_size]
    return Dawn(adapter, max(usable)) if usable else None


def _identity(handle: wgpu.GPUAdapter) -> tuple[object, ...]:
    return tuple(handle.info[key] for key in ("backend_type", "vendor_id", "device_id"))


def _twin(adapter: Adapter) -> wgpu.GPUAdapter:
    """Dawn's handle on the same device, or None."""
    import wgpudawn

    _start()
    handles = wgpudawn.gpu.enumerate_adapters_sync()
    return next((handle for handle in handles if _identity(handle) == _identity(adapter.handle)), None)


@cache
def _start() -> None:
    from wgpudawn.backends.dawn.extras import set_instance_extras

    set_instance_extras(
        enable_toggles=[
            "allow_unsafe_apis",  # Matrices are an experimental feature.
            "vulkan_enable_f16_on_nvidia",
            "disable_robustness",
            "disable_workgroup_init",
        ],
        disable_toggles=["timestamp_quantization"],
    )
