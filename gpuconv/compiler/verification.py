"""Holding the very kernels of a plan to a second opinion. Each shape is another shader, which a compiler can
get wrong although it gets a whole table of cases right.

The second opinion is the same node under the other schedule, with its accesses checked, and through another
compiler if the machine has one. Some index arithmetic is common to both schedules, so one compiler can break
both alike.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.compiler.dispatch import pieces
from gpuconv.compiler.lowering import Launch, lower
from gpuconv.compiler.options import compiling
from gpuconv.compiler.poison import GUARD_BYTES
from gpuconv.compiler.probing import probes, run_alone
from gpuconv.compiler.verified import Verified
from gpuconv.errors import DeviceError
from gpuconv.gpu import Adapter, Device, Schedule, Shader, devices, open_device
from gpuconv.gpu.interrupts import heed_interrupt
from gpuconv.graph import Node
from gpuconv.ops.conv import ConvOp

_TOLERANCE = 1e-4
# Two units in the last place of f16.
_HALF_TOLERANCE = 2**-9
# A sum that cancels keeps the rounding errors of one that does not, which the other probe shows.
_CANCELLATION = 0.01
# The other schedule can be a hundred times as slow, and must not trip a watchdog.
_SUBMISSION_FLOPS = 2e9


class Verdict(NamedTuple):
    layer: str
    kernel: str
    error: float
    """The largest difference in any result, over that result's largest value."""
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


_listener: ContextVar[Callable[[Verdict], None] | None] = ContextVar("listener", default=None)


@contextmanager
def verifying(listener: Callable[[Verdict], None]) -> Iterator[None]:
    """Plans that are made inside are verified afresh on any adapter, and a failure is only reported."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def vouch_for(launches: Sequence[Launch], device: Device, batch: int) -> None:
    """If the device's compiler is suspect, raise unless each kernel passes now or has passed before."""
    listener = _listener.get()
    if not (listener or device.adapter.has_suspect_compiler):
        return
    verified = Verified(device)
    groups = {tuple(_shaders(group, device)): group for group in _by_node(launches)}
    doubted = {shaders: group for shaders, group in groups.items() if listener or shaders not in verified}
    # All at once, they compile on threads.
    device.pipelines(chain.from_iterable(doubted))
    for shaders, group in doubted.items():
        heed_interrupt()
        verdict = _verify(group, device, batch)
        if verdict.passed:
            verified.add(shaders)
        if listener:
            listener(verdict)
        elif not verdict.passed:
            raise DeviceError(
                f"{device.adapter} computes {verdict.kernel} of layer '{verdict.layer}' wrongly, judged by "
                f"{second_adapter(device.adapter)}, so the model was not run. "
                "Choose another adapter or backend with --device, or another batch size. "
                "Please report this, with what 'gpuconv check MODEL' prints."
            )


@cache
def second_adapter(adapter: Adapter) -> Adapter:
    """The best one with another compiler, or else the adapter itself. OpenGL's limits are too low."""
    for other in devices():
        if other.compiler != adapter.compiler and other.backend != "OpenGL":
            # A driver that does not open may be the very reason that this adapter was chosen.
            with suppress(DeviceError):
                return open_device(other, announce=False).adapter
    return adapter


def _by_node(launches: Sequence[Launch]) -> list[list[Launch]]:
    """The kernels that finish a reduction stay with the one that starts it."""
    groups: list[list[Launch]] = []
    for launch in launches:
        if groups and launch.node in (groups[-1][0].node, groups[-1][0].node.reduction):
            groups[-1].append(launch)
        else:
            groups.append([launch])
    return groups


def _shaders(launches: Sequence[Launch], device: Device) -> Iterator[Shader]:
    return (piece.shader() for launch in launches for piece in pieces(launch, device))


def _verify(launches: Sequence[Launch], device: Device, batch: int) -> Verdict:
    node = launches[0].node
    members = [*node.with_epilogue(), *filter(None, [node.reduction])]
    inputs = dict.fromkeys(x for member in members for x in member.inputs)
    made = {x for member in members for x in member.outputs}
    bindings = [binding for launch in launches for binding in launch.bindings.values()]
    bound = {binding.own for binding in bindings}
    results = {binding.own for binding in bindings if binding.writes} & {*made, *inputs}

    trials = probes([x for x in inputs if x in bound and x not in made], batch)
    found = list(run_alone(launches, device, trials))
    other = _other_device(node, device)
    with compiling(submission_cost=_SUBMISSION_FLOPS):
        second_opinion = lower(_plain(node), results, other.target)
        gaps = [
            {x: _gap(got[x], wanted[x]) for x in results}
            for got, wanted in zip(found, run_alone(second_opinion, other, trials, GUARD_BYTES), strict=True)
        ]
    error = max((_error([each[x] for each in gaps]) for x in results), default=0.0)
    is_rounded = any(x.scalar == "f16" for x in made)
    return Verdict(node.layer, launches[0].name, error, _HALF_TOLERANCE if is_rounded else _TOLERANCE)


def _other_device(node: Node, device: Device) -> Device:
    # An op that was made for a Target has that schedule in the shape of its result.
    cooperates = device.target.cooperates == hasattr(node.op, "target")
    schedule: Schedule = "staged" if cooperates else "direct"
    return open_device(second_adapter(device.adapter), schedule=schedule, announce=False)


def _plain(node: Node) -> list[Node]:
    """With nothing that was chosen for one Target. The epilogue stays, because it decides what is rounded."""
    op = replace(node.op, tile=None, half=False) if isinstance(node.op, ConvOp) else node.op
    return [replace(node, op=op, reduction=None), *filter(None, [node.reduction])]


class _Gap(NamedTuple):
    difference: float
    magnitude: float


def _gap(got: NDArray[Any], wanted: NDArray[Any]) -> _Gap:
    """NaN marks what has no right answer: a value outside a function's domain, or an index out of range."""
    is_defined = np.isfinite(wanted)
    with np.errstate(all="ignore"):
        difference = np.abs(np.subtract(got, wanted, dtype=np.float32)).max(where=is_defined, initial=0)
    magnitude = np.abs(wanted).max(where=is_defined, initial=0)
    return _Gap(math.inf if np.isnan(difference) else float(difference), float(magnitude))


def _error(gaps: Sequence[_Gap]) -> float:
    floor = _CANCELLATION * max(gap.magnitude for gap in gaps) or 1.0
    return max(gap.difference / max(gap.magnitude, floor) for gap in gaps)
