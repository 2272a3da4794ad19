"""Running one node's kernels alone, on made-up operands and in buffers of their own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.compiler.dispatch import bind
from gpuconv.compiler.lowering import Launch
from gpuconv.compiler.step import STEP_BYTES, Step
from gpuconv.compiler.submissions import cost_limit, submissions
from gpuconv.gpu import Device
from gpuconv.graph import LANES, Binding, Tensor

Contents = Mapping[Tensor, NDArray[Any]]
"""Each tensor as (rows, columns * 4), the way it lies in a buffer."""

# Packed samples are bytes or floats, and a float's bits serve as both.
_DTYPES = {"f32": np.float32, "f16": np.float16, "u32": np.float32}


class Probe(NamedTuple):
    step: Step
    operands: Contents


def probes(operands: Sequence[Tensor], batch: int) -> list[Probe]:
    """Small whole numbers, whose sums are exact in any order, so that no comparison turns on rounding.

    The first probe has both signs and a short batch. The second is within the domain of every function.
    """
    random = np.random.default_rng(0)
    step = Step(batch, number=1, seed=1, rate=0.5, updates=2, momentum=0.5, kept=0.25, share=0.75)

    def draw(x: Tensor, lowest: int, highest: int) -> NDArray[Any]:
        shape = x.rows, x.columns * LANES
        if x.scalar == "u32":
            return random.random(shape, np.float32)
        values = random.integers(lowest, highest, shape, np.int8, endpoint=True)
        values[:, x.channels :] = 0
        return values

    return [
        Probe(step._replace(samples=max(batch - 1, 1)), {x: draw(x, -2, 2) for x in operands}),
        Probe(step, {x: draw(x, 1, 3) for x in operands}),
    ]


def run_alone(
    launches: Sequence[Launch], device: Device, trials: Sequence[Probe], guard_bytes: int = 0
) -> Iterator[Contents]:
    """For each probe, the tensors that the launches write. What they leave unwritten is NaN."""
    bindings = [binding for launch in launches for binding in launch.bindings.values()]
    buffers = {x: device.allocate(x.nbytes + guard_bytes) for x in {binding.tensor for binding in bindings}}
    step = device.allocate(STEP_BYTES, "UNIFORM")
    work = submissions(bind(launches, device, buffers, step, guard_bytes), cost_limit(device))
    for probe in trials:
        device.write(step, probe.step.packed())
        for x, buffer in buffers.items():
            stored = np.full((x.rows, x.columns * LANES), np.nan, _DTYPES[x.scalar])
            stored[:, x.channels :] = 0
            for binding in bindings:
                if binding.tensor is x and binding.own in probe.operands:
                    _own_columns(stored, binding)[...] = probe.operands[binding.own]
            device.write(buffer, stored)
        for dispatches in work:
            device.run(dispatches)
        written = {
            x: device.read(buffers[x], x.nbytes).view(_DTYPES[x.scalar]).reshape(x.rows, -1)
            for x in {binding.tensor for binding in bindings if binding.writes}
        }
        yield {
            binding.own: _own_columns(written[binding.tensor], binding)
            for binding in bindings
            if binding.writes
        }


def _own_columns(stored: NDArray[Any], binding: Binding) -> NDArray[Any]:
    return stored[:, binding.first_column * LANES :][:, : binding.own.columns * LANES]
