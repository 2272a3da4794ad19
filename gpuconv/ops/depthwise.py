"""Kernels for a convolution with one filter for each channel, which has no sum over channels to tile.

An invocation takes a *strip* of neighbouring positions in one row, whose windows share most of their loads.
"""

from collections.abc import Iterator
from dataclasses import replace

from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import Binding, Kernel, Tensor, ceil_div
from gpuconv.ops.elements import for_each_element, sample_input
from gpuconv.ops.reduce import sum_into
from gpuconv.ops.window import Scan, Window

_STRIP = 4
_STRIPS_PER_SUM = 32
_LONGEST_SIDE = 15


def suits(window: Window) -> bool:
    """A row of the filter is unrolled, so large filters go to the matrix-product core."""
    return max(window.down.kernel, window.across.kernel) <= _LONGEST_SIDE


def _strips(scan: Scan) -> tuple[int, dict[str, Constant]]:
    """The number of strips in one sample, and the constants that describe them."""
    per_row = ceil_div(scan.across.grid, _STRIP)
    constants = {**scan.constants(), "STRIP": _STRIP, "STRIPS_PER_ROW": per_row}
    if scan.across.grid % _STRIP:
        # The overhang of a row's last strip must not read past the tensor's end.
        constants["PADDED"] = True
    return per_row * scan.down.grid, constants


def convolve(x: Tensor, weight: Tensor, result: Tensor, scan: Scan, target: Target) -> Kernel:
    batch, (strips, constants) = x.shape[0], _strips(scan)
    kernel = for_each_element(
        "conv/depthwise.wgsl",
        target,
        (batch * strips, x.columns),
        {"x": sample_input(x), "weight": Binding(weight)},
        constants,
        result=Binding.output(result, batch),
        iterations=scan.down.taps,
    )
    return replace(kernel, flops=2 * batch * scan.positions * scan.taps * x.channels)


def weight_gradient(
    x: Tensor, upstream: Tensor, result: Tensor, scan: Scan, target: Target
) -> Iterator[Kernel]:
    batch, (strips, constants) = x.shape[0], _strips(scan)
    # Each partial sum stays inside one sample, so that the work passes evenly through the batch.
    runs = ceil_div(strips, _STRIPS_PER_SUM)
    partial = Tensor((batch * runs, *result.shape))
    kernel = for_each_element(
        "conv/depthwise_weight_gradient.wgsl",
        target,
        (batch * runs * scan.down.taps, x.columns),
        {"x": sample_input(x), "upstream": sample_input(upstream)},
        {**constants, "RUNS": runs, "RUN_STRIPS": ceil_div(strips, runs), "STRIPS": strips},
        result=Binding.output(partial, batch),
        iterations=_STRIPS_PER_SUM,
    )
    yield replace(kernel, flops=2 * upstream.rows * scan.taps * x.channels)
    yield from sum_into(result, partial, target)
