"""Runs under scripts/radeon.sh: compiles the steps that stdin lists, and prints their counts as JSON."""

import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from time import thread_time
from typing import Any

from gpuconv import Trainer, nn, optim
from gpuconv.compiler import Plan, Step
from gpuconv.compiler.dispatch import pieces
from gpuconv.compiler.pipeline import Compiled, compile_graph
from gpuconv.gpu import Device, Shader, open_device
from gpuconv.nn.lowered import Lowered
from gpuconv.nn.samples import TensorSpec
from gpuconv.training.examples import BatchSpec

from ..networks import NETWORKS
from ..rows import Row
from .cards import CARDS
from .counts import count_kernel
from .listing import Listing

_HOST_RUNS = 40


@cache
def listing_of(shader: Shader, device: Device) -> Listing:
    """The driver prints it to the process's standard error while it compiles."""
    with tempfile.TemporaryFile("w+") as capture:
        standard_error = os.dup(2)
        os.dup2(capture.fileno(), 2)
        try:
            device.pipelines([shader])
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
        capture.seek(0)
        return Listing.parse(capture.read())


def _step(row: Row, device: Device, half: bool) -> tuple[Compiled, Callable[[], Plan]]:
    """The step with no shader compiled yet, and the call that makes its plan."""
    model, images = NETWORKS[row.network].build(nn, True), TensorSpec(row.image_shape, False)
    if row.task == "train":
        trainer = Trainer(model, optim.SGD(0.01, 0.9), device=device, mixed_precision=half)
        step = trainer.compiled("step", BatchSpec((images,), (TensorSpec((), False),)), row.batch)
        return step.compiled(), lambda: step.plan
    lowered = Lowered(model, [images], row.batch)
    arguments = lowered.graph, lowered.outputs, device, False, half
    return compile_graph(*arguments), lambda: Plan(*arguments)


def _host_seconds(plan: Plan, batch: int) -> float:
    """The calling thread's time to record and submit one step."""

    def once(number: int) -> float:
        began = thread_time()
        plan.run(Step(batch, number), {})
        return thread_time() - began

    return statistics.median(map(once, range(_HOST_RUNS)))


def study(chip: str, row: Row, precision: str, times_host: bool) -> dict[str, Any]:
    device = open_device(0, schedule="matrix" if precision == "matrix" else "staged")
    compiled, plan = _step(row, device, half=precision != "f32")
    kernels = []
    for launch in compiled.launches:
        own = pieces(launch, device)
        kernels.append(count_kernel(launch, len(own), listing_of(own[0].shader(), device), CARDS[chip]))
    return {"kernels": kernels, "host_seconds": _host_seconds(plan(), row.batch) if times_host else None}


if __name__ == "__main__":
    chip, jobs, times_host = json.load(sys.stdin)
    json.dump([study(chip, Row(*row), precision, times_host) for row, precision in jobs], sys.stdout)
