"""An adapter's greatest rates of arithmetic and of memory traffic, measured with two tiny shaders."""

from importlib.resources import files
from typing import NamedTuple

from jinja2 import Template

from gpuconv.analysis.profile import seconds_per_run
from gpuconv.gpu import Device, Shader

_WORKGROUP_SIZE = 64
_VECTOR_BYTES = 16


class Ceilings(NamedTuple):
    flops: float  # A second, like the next.
    traffic: float  # Bytes read plus bytes written.


def measure(device: Device) -> Ceilings:
    return Ceilings(_arithmetic(device), _bandwidth(device))


def _arithmetic(device: Device) -> float:
    workgroups, rounds, unrolled = 256 if device.adapter.is_software else 16_384, 256, 16
    invocations = workgroups * _WORKGROUP_SIZE
    seconds = _seconds(device, "arithmetic", invocations, workgroups, rounds=rounds, unrolled=unrolled)
    return 2 * 12 * rounds * unrolled * invocations / seconds


def _bandwidth(device: Device) -> float:
    # A gibibyte outgrows any cache. Some adapters cannot bind so much.
    size = min(1 << 30, device.limits["max-storage-buffer-binding-size"])
    each = 16
    workgroups = size // (2 * _VECTOR_BYTES * each * _WORKGROUP_SIZE)
    half = workgroups * each * _WORKGROUP_SIZE
    seconds = _seconds(
        device, "bandwidth", 2 * half, workgroups, half=half, each=each, wide=device.wide_access
    )
    return 2 * half * _VECTOR_BYTES / seconds


def _seconds(device: Device, shader: str, vectors: int, workgroups: int, **constants: int) -> float:
    template = Template(files(__name__).joinpath(f"{shader}.wgsl").read_text("utf-8"))
    source = template.render(workgroup_size=_WORKGROUP_SIZE, **constants)
    [pipeline] = device.pipelines([Shader(source, ("storage",))])
    resources = [{"buffer": device.allocate(vectors * _VECTOR_BYTES)}]
    return seconds_per_run(device, [device.dispatch(pipeline, resources, (workgroups, 1))])
