"""Which Device a choice leads to: its adapter, its runtime and the kind of kernels that it gets."""

import os
import threading
from collections.abc import Mapping
from functools import cache
from typing import get_args

from gpuconv.errors import DeviceError, Error
from gpuconv.gpu.adapters import Adapter, choose_adapter
from gpuconv.gpu.dawn import with_matrix_cores
from gpuconv.gpu.device import Device
from gpuconv.gpu.process import claim_driver
from gpuconv.gpu.runtime import Wgpu
from gpuconv.gpu.target import Schedule
from gpuconv.text import warn

DeviceChoice = Device | Adapter | int | str | None

_opening = threading.Lock()


def open_device(
    selector: DeviceChoice = None,
    *,
    half: bool = False,
    schedule: Schedule | None = None,
    limits: Mapping[str, int] | None = None,
    features: bool = True,
    announce: bool = True,
) -> Device:
    """An adapter's shared Device, or with `half` its fastest one for 16 bits. A Device stays as it is.

    Checks force a `schedule`, lower `limits`, or forgo `features`. To `announce` is to warn of software.
    """
    claim_driver()
    if isinstance(selector, Device):
        return selector
    with _opening:
        adapter = selector if isinstance(selector, Adapter) else choose_adapter(selector)
        if announce:
            _announce(adapter)
        chosen = schedule or _schedule_for(adapter, half)
        return _open(adapter, chosen, frozenset((limits or {}).items()), features)


def _schedule_for(adapter: Adapter, half: bool) -> str:
    forced = os.environ.get("GPUCONV_SCHEDULE")
    if forced:
        # Matrix cores are of no use in f32.
        return "staged" if forced == "matrix" and not half else forced
    # A software adapter only emulates matrix cores, slowly.
    if adapter.is_software:
        return "direct"
    return "matrix" if half and with_matrix_cores(adapter) else "staged"


@cache
def _open(adapter: Adapter, schedule: str, limits: frozenset[tuple[str, int]], features: bool) -> Device:
    if schedule not in get_args(Schedule):
        raise Error(f"the schedule must be one of {', '.join(get_args(Schedule))}, not {schedule!r}")
    runtime = with_matrix_cores(adapter) if schedule == "matrix" else Wgpu(adapter.handle)
    if runtime is None:
        raise Error(f"{adapter} offers no matrix cores, or the extra 'matrix' is not installed")
    try:
        return Device(adapter, runtime, schedule != "direct", dict(limits), features)
    except RuntimeError as error:
        raise DeviceError(
            f"{adapter} cannot be opened ({error}). Choose another, or update its driver."
        ) from error


@cache
def _announce(adapter: Adapter) -> None:
    if adapter.is_software:
        warn(f"running on {adapter}, a software adapter. A GPU is much faster.")
