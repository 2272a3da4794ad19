"""From launches to what a compute pass needs: pipelines, bind groups and grids."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import wgpu

from gpuconv.compiler.lowering import Launch
from gpuconv.compiler.slicing import Slice, page_vectors, slices
from gpuconv.compiler.submissions import cost, cost_limit
from gpuconv.errors import Error
from gpuconv.gpu import Device, Dispatch, Shader
from gpuconv.gpu.shaders import render
from gpuconv.graph import LANES, Tensor, ceil_div

_WIDEST_GRID = 65_535


@dataclass(frozen=True)
class Piece:
    """What one dispatch does of a launch."""

    launch: Launch
    part: Slice
    is_whole: bool
    device: Device
    guard_bytes: int

    @property
    def grid(self) -> tuple[int, int]:
        rows = ceil_div(len(self.part.workgroups), _WIDEST_GRID)
        return ceil_div(len(self.part.workgroups), rows), rows

    def shader(self) -> Shader:
        launch, device, pages = self.launch, self.device, self.part.pages
        source = render(
            "kernel.wgsl",
            launch=launch,
            pages={name: len(pages[name]) for name in launch.bindings},
            page_vectors=_page_vectors(device, self.guard_bytes),
            sliced=not self.is_whole,
            grid=self.grid,
            software=device.adapter.is_software,
            cooperates=device.target.cooperates,
            wide=device.wide_access,
            poisoned=self.guard_bytes > 0,
            extensions=launch.kernel.extensions,
            **launch.kernel.constants,
            **launch.kernel.variables,
        )
        storage = [
            "storage" if binding.writes else "read-only-storage"
            for name, binding in launch.bindings.items()
            for _ in pages[name]
        ]
        return Shader(source, ("uniform",) * (1 if self.is_whole else 2) + tuple(storage))

    def resources(
        self, buffers: Mapping[Tensor, wgpu.GPUBuffer], step: wgpu.GPUBuffer
    ) -> list[dict[str, Any]]:
        resources = (
            [{"buffer": step}] if self.is_whole else [{"buffer": step}, {"buffer": self._slice_uniform()}]
        )
        for name, binding in self.launch.bindings.items():
            x, buffer = binding.tensor, buffers[binding.tensor]
            for vectors in self.part.pages[name]:
                offset = vectors.start * x.vector_bytes
                size = len(vectors) * x.vector_bytes + (self.guard_bytes if vectors.stop == x.vectors else 0)
                resources.append(
                    {"buffer": buffer, "offset": offset, "size": min(size, buffer.size - offset)}
                )
        return resources

    def _slice_uniform(self) -> wgpu.GPUBuffer:
        """The struct Slice of wgsl/kernel.wgsl. As a uniform, it lets all slices share one pipeline."""
        words = [self.part.workgroups.start, self.part.workgroups.stop, self.grid[0]]
        words += [pages[0].start for pages in self.part.pages.values()]
        data = np.array(words + [0] * (-len(words) % LANES), np.uint32)
        buffer = self.device.allocate(data.nbytes, "UNIFORM")
        self.device.write(buffer, data)
        return buffer


def _page_vectors(device: Device, guard_bytes: int) -> int:
    return page_vectors(device.target.binding_bytes - guard_bytes)


def pieces(launch: Launch, device: Device, guard_bytes: int = 0) -> list[Piece]:
    fewest = max(1, math.ceil(cost(launch) / cost_limit(device)))
    parts = list(slices(launch, _page_vectors(device, guard_bytes), fewest))
    if any(sum(map(len, part.pages.values())) > device.target.storage_buffers for part in parts):
        raise Error(
            f"layer '{launch.node.layer}' needs more memory at once than one shader can address on "
            f"{device.adapter}. Use smaller images or a narrower layer."
        )
    return [Piece(launch, part, len(parts) == 1, device, guard_bytes) for part in parts]


def bind(
    launches: Sequence[Launch],
    device: Device,
    buffers: Mapping[Tensor, wgpu.GPUBuffer],
    step: wgpu.GPUBuffer,
    guard_bytes: int,
) -> list[tuple[Launch, list[Dispatch]]]:
    """Each launch with its dispatches. The device gets all shaders at once, to compile on threads."""
    cut = [pieces(launch, device, guard_bytes) for launch in launches]
    pipelines = iter(device.pipelines(piece.shader() for own in cut for piece in own))
    return [
        (
            launch,
            [device.dispatch(next(pipelines), piece.resources(buffers, step), piece.grid) for piece in own],
        )
        for launch, own in zip(launches, cut, strict=True)
    ]
