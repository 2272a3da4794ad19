"""Cutting work into submissions. Windows resets a GPU that is busy for 2 s, and macOS may drop the work."""

from collections.abc import Iterable

from gpuconv.compiler.lowering import Launch
from gpuconv.compiler.options import current_options
from gpuconv.gpu import Device, Dispatch

# Moving a byte takes about as long as this many operations.
_FLOPS_PER_BYTE = 10


def cost_limit(device: Device) -> float:
    return current_options().submission_cost or device.target.costs.submission_flops


def cost(launch: Launch) -> float:
    traffic = sum(binding.tensor.nbytes for binding in launch.bindings.values())
    return max(launch.kernel.flops, _FLOPS_PER_BYTE * traffic, 1)


def submissions(work: Iterable[tuple[Launch, list[Dispatch]]], limit: float) -> list[list[Dispatch]]:
    batches: list[list[Dispatch]] = []
    room = 0.0
    for launch, dispatches in work:
        for dispatch in dispatches:
            share = cost(launch) / len(dispatches)
            if share > room:
                batches.append([])
                room = limit
            batches[-1].append(dispatch)
            room -= share
    return batches
