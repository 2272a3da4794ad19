"""The geometry of a window that slides over an image. See wgsl/lib/window.wgsl."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product

from gpuconv.arguments import Pair
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import ceil_div


@dataclass(frozen=True)
class Axis:
    """A window along the height or the width."""

    kernel: int = 1
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1
    round_up: bool = False

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def positions(self, size: int) -> int:
        slack = self.before + size + self.after - self.span
        if not self.round_up:
            return slack // self.stride + 1
        # A last window that would start in the padding is dropped.
        return min(ceil_div(slack, self.stride) + 1, ceil_div(self.before + size, self.stride))

    def dropped(self, size: int) -> int:
        """How many trailing rows of the input no window reaches."""
        return max(0, self.before + size - (self.positions(size) - 1) * self.stride - self.span)

    def forward(self, size: int) -> "Walk":
        count = self.positions(size)
        return Walk(size, count, self.kernel, count, self.stride, -self.before, self.kernel, self.dilation)

    def backward(self, size: int) -> Iterator["Walk"]:
        """Input positions that agree modulo the stride meet the same taps: one unstrided walk each."""
        for phase in range(min(self.stride, size)):
            reaches = ((tap, phase + self.before - tap * self.dilation) for tap in range(self.kernel))
            met = [(tap, reach // self.stride) for tap, reach in reaches if reach % self.stride == 0]
            first_tap, offset = met[0] if met else (0, 0)
            next_tap, next_offset = met[1] if len(met) > 1 else (first_tap, offset)
            yield Walk(
                source=self.positions(size),
                target=size,
                kernel=self.kernel,
                grid=ceil_div(size - phase, self.stride),
                stride=1,
                offset=offset,
                taps=len(met),
                dilation=next_offset - offset,
                first_tap=first_tap,
                tap_step=next_tap - first_tap,
                first_target=phase,
                target_step=self.stride,
            )


@dataclass(frozen=True)
class Walk:
    """How one dispatch moves along one axis.

    For position p < grid and tap t < taps, it reads the source at p*stride + offset + t*dilation
    and the filter at first_tap + t*tap_step, and writes the target at first_target + p*target_step.
    """

    source: int
    target: int
    kernel: int
    grid: int
    stride: int
    offset: int
    taps: int
    dilation: int
    first_tap: int = 0
    tap_step: int = 1
    first_target: int = 0
    target_step: int = 1

    @property
    def leaves_source(self) -> bool:
        reach = (self.taps - 1) * self.dilation
        last = (self.grid - 1) * self.stride + self.offset + max(reach, 0)
        return self.offset + min(reach, 0) < 0 or last >= self.source


@dataclass(frozen=True)
class Scan:
    """A Walk along each axis of an image."""

    down: Walk
    across: Walk

    @property
    def positions(self) -> int:
        return self.down.grid * self.across.grid

    @property
    def taps(self) -> int:
        return self.down.taps * self.across.taps

    def constants(self) -> dict[str, Constant]:
        walks = self.down, self.across
        return {
            **{
                it.name.upper(): tuple(getattr(walk, it.name) for walk in reversed(walks))
                for it in fields(Walk)
            },
            "PADDED": any(walk.leaves_source for walk in walks),
            "SAME_GRID": all(walk.stride == 1 and walk.grid == walk.source for walk in walks),
            "WHOLE_TARGET": all(walk.grid == walk.target for walk in walks),
            "OVERHANGS": False,
        }

    @property
    def phases(self) -> Sequence["Scan"]:
        return [self]


@dataclass(frozen=True)
class AllPhases(Scan):
    """A data gradient's stride phases in one dispatch. Its walks have the most positions and taps of any."""

    padding: Pair
    each: tuple[Scan, ...]

    @property
    def phases(self) -> Sequence[Scan]:
        return self.each

    def constants(self) -> dict[str, Constant]:
        walks = self.across, self.down
        return super().constants() | {
            "PHASES": tuple(min(walk.target_step, walk.target) for walk in walks),
            "PADDING": self.padding[::-1],
            "PADDED": True,
            "WHOLE_TARGET": False,
            "OVERHANGS": any(walk.target % walk.target_step for walk in walks),
        }


@dataclass(frozen=True)
class Window:
    down: Axis = Axis()
    across: Axis = Axis()

    @property
    def area(self) -> int:
        return self.down.kernel * self.across.kernel

    def output_size(self, size: Pair) -> Pair:
        return self.down.positions(size[0]), self.across.positions(size[1])

    def forward(self, size: Pair) -> Scan:
        return Scan(self.down.forward(size[0]), self.across.forward(size[1]))

    def backward(self, size: Pair) -> list[Scan]:
        return [Scan(*walks) for walks in product(self.down.backward(size[0]), self.across.backward(size[1]))]

    def backward_at_once(self, size: Pair) -> list[Scan]:
        """As `backward`, in one Scan unless the window is dilated."""
        scans = self.backward(size)
        if len(scans) == 1 or (self.down.dilation, self.across.dilation) != (1, 1):
            return scans
        down, across = (
            replace(
                first, taps=ceil_div(first.kernel, first.target_step), dilation=-1, tap_step=first.target_step
            )
            for first in (scans[0].down, scans[0].across)
        )
        return [AllPhases(down, across, (self.down.before, self.across.before), tuple(scans))]
