"""All that a kernel may know of the device that it is made for: its limits, its features and its costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gpuconv.gpu.adapters import Adapter

Schedule = Literal["direct", "staged", "matrix"]
"""The kinds of Target that can be forced on an adapter: a software adapter's, a GPU's, and matrix cores'."""

_AMD, _NVIDIA, _INTEL = 0x1002, 0x10DE, 0x8086
# More leaves a GPU too few workgroups to switch between while one waits at a barrier.
_MOST_INVOCATIONS = 256
_MOST_WORKGROUP_BYTES = 48 << 10
# Drivers report millions, but a shader's length grows with its bindings.
_MOST_STORAGE_BUFFERS = 64


class Costs(NamedTuple):
    """Times are in multiply-adds, so that one set of figures serves a whole class of devices."""

    access: float
    """Of moving one float to or from memory."""
    launch: float
    """Of one more dispatch."""
    busy_invocations: int
    """About how many invocations it takes to keep the device busy."""
    submission_flops: float
    """The most work in one submission: under a second on the slowest device of the class."""


# Measured on Mesa's lavapipe, which has no watchdog.
_SOFTWARE = Costs(access=12, launch=1e6, busy_invocations=128, submission_flops=math.inf)
# From published rates. An RX 6800 does 8e12 multiply-adds and moves 1.3e11 floats a second, on 3,840 lanes
# that each need about six invocations to switch between. A Steam Deck has a tenth of that, and 512 lanes.
_DISCRETE = Costs(access=60, launch=4e7, busy_invocations=24_576, submission_flops=100e9)
_INTEGRATED = Costs(access=40, launch=6e6, busy_invocations=4096, submission_flops=20e9)


class MatrixShape(NamedTuple):
    """One instruction: a subgroup adds a product of f16, (rows, depth) by (depth, columns), to f32."""

    rows: int
    columns: int
    depth: int
    subgroup_size: int
    fixes_subgroup_size: bool
    """The device has several sizes, so a shader must ask for this one."""


@dataclass(frozen=True)
class Target:
    costs: Costs
    cooperates: bool
    """A workgroup's invocations run side by side and share fast memory, as on a GPU. On a software adapter
    they are the lanes of one SIMD register, and workgroup memory is as slow as a buffer."""
    invocations: int
    workgroup_bytes: int
    storage_buffers: int
    binding_bytes: int
    buffer_bytes: int
    subgroup_size: int
    registers: int
    """How many an invocation can use before it spills, or crowds out the others."""
    prefers_staging: bool
    """Whether a product's operands should pass through workgroup memory. Intel's caches are as fast."""
    has_f16: bool = False
    matrix: MatrixShape | None = None

    @classmethod
    def of(
        cls,
        adapter: Adapter,
        cooperates: bool,
        limits: Mapping[str, int],
        has_f16: bool = False,
        matrix: MatrixShape | None = None,
    ) -> "Target":
        # A software adapter that is made to cooperate stands in for a discrete Radeon.
        vendor = _AMD if adapter.is_software else adapter.handle.info["vendor_id"]
        gpu_costs = _DISCRETE if adapter.kind in {"discrete", "software"} else _INTEGRATED
        return cls(
            gpu_costs if cooperates else _SOFTWARE,
            cooperates,
            invocations=min(limits["max-compute-invocations-per-workgroup"], _MOST_INVOCATIONS),
            workgroup_bytes=min(limits["max-compute-workgroup-storage-size"], _MOST_WORKGROUP_BYTES),
            storage_buffers=min(limits["max-storage-buffers-per-shader-stage"], _MOST_STORAGE_BUFFERS),
            binding_bytes=limits["max-storage-buffer-binding-size"],
            buffer_bytes=limits["max-buffer-size"],
            subgroup_size=matrix.subgroup_size if matrix else 64 if vendor == _AMD else 32,
            registers=168 if vendor in {_AMD, _NVIDIA} else 128,
            prefers_staging=cooperates and vendor != _INTEL,
            has_f16=has_f16,
            matrix=matrix,
        )

    @property
    def schedule(self) -> Schedule:
        return "matrix" if self.matrix else "staged" if self.cooperates else "direct"
