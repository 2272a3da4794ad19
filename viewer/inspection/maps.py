"""A tensor on the device, seen as one map for each channel. See wgsl/viewer/maps.wgsl."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import wgpu
from numpy.typing import NDArray

from gpuconv.gpu import Device, Shader
from gpuconv.gpu.shaders import render
from gpuconv.graph import LANES, Array, Shape, ceil_div
from gpuconv.graph.layout import padded

BINS = 64

_FLOAT_BYTES = 4
_EXTREMES_WORDS = 3
_HEADER_WORDS = _EXTREMES_WORDS + 1 + BINS
_RUN = 256
_WORKGROUP_SIZE = 64
_GRID_WIDTH = 32_768


@dataclass(frozen=True)
class Layout:
    """A map is a grid of patches, one for each of `depth`, and a patch has `height` x `width` cells."""

    channels: int
    height: int = 1
    width: int = 1
    depth: int = 1
    colours: tuple[int, int, int] | None = None
    """For a map in colour, the floats from a cell to its red, green and blue."""

    @classmethod
    def of_features(cls, shape: Shape) -> "Layout":
        if len(shape) == 4:
            return cls(shape[3], shape[0] * shape[1], shape[2])
        return cls(shape[-1], depth=math.prod(shape[:-1]))

    @classmethod
    def of_filters(cls, shape: Shape, channel_order: str | None) -> "Layout":
        """Weights (KH, KW, inputs, outputs) or (inputs, outputs). They are in colour if they read pixels."""
        if len(shape) != 4:
            return cls.of_features(shape)
        plain = cls(shape[3], *shape[:2], depth=shape[2])
        if channel_order is None or plain.depth != 3:
            return plain
        red, green, blue = (channel_order.index(colour) * plain.stride for colour in "rgb")
        return replace(plain, colours=(red, green, blue))

    @property
    def rows(self) -> int:
        return self.height * self.width * self.depth

    @property
    def stride(self) -> int:
        return ceil_div(self.channels, LANES) * LANES

    @property
    def patches(self) -> tuple[int, int]:
        """Across and down."""
        across = 1 if self.colours else math.ceil(math.sqrt(self.depth))
        return across, 1 if self.colours else ceil_div(self.depth, across)

    @property
    def cells(self) -> tuple[int, int]:
        """Across and down."""
        return self.width * self.patches[0], self.height * self.patches[1]

    @property
    def aspect(self) -> float:
        return self.cells[0] / self.cells[1]

    def locate(self, x: int, y: int) -> tuple[int, int, int]:
        """A cell of a map as y and x within a patch, and that patch."""
        return y % self.height, x % self.width, y // self.height * self.patches[0] + x // self.width


class Summary(NamedTuple):
    """The statistics of all finite values, and then of each channel's."""

    lowest: float
    highest: float
    zeros: int
    histogram: NDArray[np.uint32]
    """The values other than zero, in equal bins from `lowest` to `highest`."""
    lows: Array
    peaks: Array
    peak_rows: NDArray[np.uint32]


class Maps:
    """A buffer that someone else fills, with its statistics, which are gathered when first needed."""

    def __init__(self, device: Device, values: wgpu.GPUBuffer, layout: Layout) -> None:
        self.device = device
        self.values = values
        self.layout = layout
        row_bytes = layout.stride * _FLOAT_BYTES
        self.rows = min(layout.rows, device.limits["max-storage-buffer-binding-size"] // row_bytes)
        """The rows that one binding holds. The rest of a larger tensor is left blank."""
        self._statistics = device.allocate((_HEADER_WORDS + _EXTREMES_WORDS * layout.channels) * _FLOAT_BYTES)
        words = [self.rows, layout.channels, layout.stride, layout.depth, layout.width, layout.height]
        words += [*layout.patches, *(layout.colours or (0, 0, 0)), layout.colours is not None]
        uniform = device.allocate(len(words) * _FLOAT_BYTES, "UNIFORM")
        device.write(uniform, np.array(words, np.uint32))
        self._resources = [
            {"buffer": uniform},
            {"buffer": values, "size": self.rows * row_bytes},
            {"buffer": self._statistics},
        ]
        self._bind_groups: dict[object, wgpu.GPUBindGroup] = {}
        self.has_extremes = False
        self._summary: Summary | None = None

    @classmethod
    def of_picture(cls, device: Device, pixels: NDArray[np.uint8]) -> "Maps":
        """(H, W, 3) or (H, W, 1), as one map in colour."""
        data = padded(np.divide(pixels, 255, dtype=np.float32))
        colours = (0, 1, 2) if pixels.shape[2] == 3 else (0, 0, 0)
        layout = Layout(1, pixels.shape[0], pixels.shape[1], colours=colours)
        picture = cls(device, device.allocate(data.nbytes), layout)
        device.write(picture.values, data)
        return picture

    def changed(self) -> None:
        self.has_extremes, self._summary = False, None

    def bind_group(self, pipeline: wgpu.GPUComputePipeline | wgpu.GPURenderPipeline) -> wgpu.GPUBindGroup:
        if pipeline not in self._bind_groups:
            self._bind_groups[pipeline] = self.device.handle.create_bind_group(
                layout=pipeline.get_bind_group_layout(0),
                entries=[{"binding": slot, "resource": it} for slot, it in enumerate(self._resources)],
            )
        return self._bind_groups[pipeline]

    def find_extremes(self, encoder: wgpu.GPUCommandEncoder) -> None:
        """All that drawing needs. Nothing is read back."""
        if not self.has_extremes:
            encoder.clear_buffer(self._statistics)
            self._gather(encoder, "viewer/extremes.wgsl")
            self.has_extremes = True

    def summary(self) -> Summary:
        if self._summary is None:
            encoder = self.device.handle.create_command_encoder()
            self.find_extremes(encoder)
            self._gather(encoder, "viewer/tally.wgsl")
            self.device.handle.queue.submit([encoder.finish()])
            words = self.device.read(self._statistics, self._statistics.size).view(np.uint32)
            whole, [zeros], bins, channels = np.split(words, [3, 4, _HEADER_WORDS])
            negated_lowest, highest = _floats_of(whole[:2]).tolist()
            lows, peaks, rows = channels.reshape(-1, _EXTREMES_WORDS).T
            self._summary = Summary(
                0.0 - negated_lowest, highest, int(zeros), bins, 0 - _floats_of(lows), _floats_of(peaks), rows
            )
        return self._summary

    def value(self, channel: int, y: int, x: int, patch: int = 0) -> float:
        layout = self.layout
        index = ((y * layout.width + x) * layout.depth + patch) * layout.stride + channel
        data = self.device.handle.queue.read_buffer(self.values, index * _FLOAT_BYTES, _FLOAT_BYTES)
        return float(np.frombuffer(data, np.float32)[0])

    def _gather(self, encoder: wgpu.GPUCommandEncoder, shader: str) -> None:
        pipeline = _pipeline(self.device, shader)
        workgroups = ceil_div(ceil_div(self.rows, _RUN) * self.layout.channels, _WORKGROUP_SIZE)
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, self.bind_group(pipeline))
        compute.dispatch_workgroups(min(workgroups, _GRID_WIDTH), ceil_div(workgroups, _GRID_WIDTH))
        compute.end()


@cache
def _pipeline(device: Device, shader: str) -> wgpu.GPUComputePipeline:
    source = render(shader, bins=BINS, run=_RUN, workgroup_size=_WORKGROUP_SIZE, grid_width=_GRID_WIDTH)
    return device.pipelines([Shader(source, ("uniform", "read-only-storage", "storage"))])[0]


def _floats_of(keys: NDArray[np.uint32]) -> Array:
    """`float_of` in wgsl/viewer/maps.wgsl."""
    bits = np.where(keys >> 31, keys & 0x7FFFFFFF, np.where(keys, ~keys, keys))
    return bits.astype(np.uint32).view(np.float32)
