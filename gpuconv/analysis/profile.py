"""The time that each kernel of a plan takes."""

from dataclasses import dataclass

from gpuconv.compiler import Plan
from gpuconv.gpu import Device, Dispatch

# Long enough to dwarf what one submission costs, and the tick of the clock.
_BURST_SECONDS = 0.01
_LONGEST_BURST = 256
_SAFE_SECONDS = 0.4


@dataclass(frozen=True)
class KernelTime:
    layer: str
    kernel: str
    milliseconds: float
    gflops: float | None


def profile(plan: Plan) -> list[KernelTime]:
    """Times a plan that has run once. Kernels are repeated out of turn, which spoils what they assign."""
    times = []
    for launch, dispatches in zip(plan.launches, plan.dispatches, strict=True):
        seconds = seconds_per_run(plan.device, dispatches)
        gflops = launch.kernel.flops / seconds / 1e9
        times.append(KernelTime(launch.node.layer, launch.name, seconds * 1e3, gflops or None))
    return times


def seconds_per_run(device: Device, work: list[Dispatch]) -> float:
    """The best of a few bursts."""
    # Dispatches share a submission only once they are known to be too quick for the driver's watchdog.
    single = sum(device.seconds([dispatch]) for dispatch in work)
    repeats = max(1, min(int(_BURST_SECONDS / single), _LONGEST_BURST))
    burst = [work * repeats] if single < _SAFE_SECONDS else [[dispatch] for dispatch in work]
    return min(single, *(sum(map(device.seconds, burst)) / repeats for _ in range(2)))
