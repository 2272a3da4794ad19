"""What `gpuconv check` runs: the whole of both tables, and each other form that a kernel can take."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gpuconv.compiler import compiling
from gpuconv.compiler.algorithms import Algorithm
from gpuconv.errors import Error
from gpuconv.gpu import Device, DeviceChoice, Schedule, open_device
from gpuconv.gpu.dawn import with_matrix_cores
from gpuconv.ops.tiles import Method, Tile

from .arrays import TOLERANCE
from .case import Case
from .cases import CASES, HALF_CASES, TABLE, dense
from .check import check, check_augmentation, check_dropout, check_nans, check_rounding, check_training
from .trainings import HALF_TRAININGS, TRAININGS

# Schedules differ in the matrix product, in reductions, in updates, and in the walk over elements.
_EITHER_SCHEDULE = "conv-1x1-several-tiles", "batch-norm", "strided-norm-relu", "long-sums"
# Small cases would get only small tiles that are staged.
_GPU_TILES = {"tile-8x8": Tile(8, 16, 2, 2, 4, Method.STAGED, 4), "tile-unstaged": Tile(8, 8, 1, 2)}
_SMALL_BINDING = {"max-storage-buffer-binding-size": 16384}
_ABOVE_THE_SMALL_BINDING = (
    replace(TABLE["conv-norm-relu"], name="sliced-maps", shape=(23, 9, 7, 6)),
    Case("paged-weights", dense(130, 70), (3, 130)),
)


class Outcome(NamedTuple):
    name: str
    schedule: Schedule
    error: float
    """The largest relative L2 error among the value and the gradients."""
    detail: str

    @property
    def passed(self) -> bool:
        return self.error <= TOLERANCE


class Check(NamedTuple):
    name: str
    device: Device
    errors: Callable[[Device], dict[str, float]]
    options: Mapping[str, Any] = {}
    """For the compiler."""

    def run(self) -> Outcome:
        try:
            with compiling(poison=True, **self.options):
                errors = self.errors(self.device)
        except Error as error:
            return Outcome(self.name, self.device.target.schedule, math.inf, str(error))
        worst = max(errors, key=errors.__getitem__)
        return Outcome(self.name, self.device.target.schedule, errors[worst], worst)


def checks(open_with: Callable[..., Device], matrix: bool = False) -> list[Check]:
    """`open_with` is `open_device` with its adapter chosen. `matrix` says that it has matrix cores."""
    own, cramped = open_with(), open_with(limits=_SMALL_BINDING)
    other = open_with(schedule="direct" if own.target.cooperates else "staged")
    as_gpu = own if own.target.cooperates else other
    in_half = [own, *[other] * (as_gpu is other), *([open_with(schedule="matrix")] if matrix else [])]
    return [
        *(Check(case.name, own, partial(check, case)) for case in CASES),
        *(Check(it.name, own, partial(check_training, it)) for it in TRAININGS),
        Check("dropout", own, check_dropout),
        Check("augmentation", own, check_augmentation),
        Check("nans", own, check_nans),
        Check("winograd", own, partial(check, TABLE["conv-5x5-aligned"]), {"algorithm": Algorithm(4, 4)}),
        *(Check(case.name, cramped, partial(check, case)) for case in _ABOVE_THE_SMALL_BINDING),
        *(Check(name, other, partial(check, TABLE[name])) for name in _EITHER_SCHEDULE),
        Check(TRAININGS[0].name, other, partial(check_training, TRAININGS[0])),
        *(
            Check(name, as_gpu, partial(check, TABLE["conv-1x1-several-tiles"]), {"tile": tile})
            for name, tile in _GPU_TILES.items()
        ),
        *(each for device in in_half for each in _half_checks(device)),
    ]


def _half_checks(device: Device) -> Iterator[Check]:
    # Winograd's fractions would not be exact.
    plain = {"algorithm": Algorithm()}
    yield from (Check(case.name, device, partial(check, case), plain) for case in HALF_CASES)
    yield from (Check(it.name, device, partial(check_training, it), plain) for it in HALF_TRAININGS)
    yield Check("half-rounding", device, check_rounding)


def survey(choice: DeviceChoice = None) -> Iterator[Outcome]:
    adapter = open_device(choice).adapter
    return map(Check.run, checks(partial(open_device, adapter), with_matrix_cores(adapter) is not None))
