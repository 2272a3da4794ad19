"""Timing the candidates for a plan's convolutions on its own device, and caching the fastest."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuconv.analysis.profile import seconds_per_run
from gpuconv.compiler import Plan, Step, compiling
from gpuconv.compiler.algorithms import Algorithm, Factored, Problem, candidates
from gpuconv.compiler.choices import interchangeable_tiles, product_key
from gpuconv.compiler.tuned import Findings
from gpuconv.gpu import Device
from gpuconv.graph import Array, Graph, State, Tensor
from gpuconv.graph.layout import padded
from gpuconv.ops.conv import Conv, ConvOp
from gpuconv.ops.tiles import Tile
from gpuconv.ops.tiling import likely_tiles

# Timings are noisy, so a candidate must beat the current choice clearly.
_REQUIRED_GAIN = 1.03
_TILES_TRIED = 8
# A fifth of the engine's error bound, which many layers share.
_ALGORITHM_ERROR = 2e-5
# In 16 bits the direct product, which is the reference, has rounded its operands.
_HALF_ALGORITHM_ERROR = 2e-3


class Finding(NamedTuple):
    layer: str
    subject: str
    before: tuple[int, ...]
    after: tuple[int, ...]
    speedup: float
    rejected: list[tuple[int, ...]]
    """Candidates whose output was wrong."""


def tune_tiles(plan: Plan, deadline: float = math.inf, again: bool = False) -> Iterator[Finding]:
    """The costliest products first, until `time.monotonic()` nears the deadline. No result's bits change."""
    device, findings = plan.device, Findings(plan.device)
    products = {
        product_key(it.node): it
        for it in reversed(plan.launches)
        if "tile" in it.kernel.variables and isinstance(it.node.op, ConvOp)
    }
    for key, launch in sorted(products.items(), key=lambda item: -item[1].kernel.flops):
        node, op = launch.node, launch.node.op
        assert isinstance(op, ConvOp)
        if key in findings.choices and not again:
            continue
        if time.monotonic() > deadline:
            return
        operands = [Tensor(x.shape) for x in node.inputs]
        graph = Graph()
        output = graph.apply(replace(op, tile=None), *operands)
        current, size = (
            launch.kernel.variables["tile"],
            op.dimensions(node.inputs[0].shape[0], device.target)[0],
        )
        assert isinstance(current, Tile)
        tiles = likely_tiles(interchangeable_tiles(node, device.target), size, device.target, _TILES_TRIED)
        race = _Race(graph, [output], operands, device, deadline)
        with compiling(algorithm=Algorithm()):
            finding = race.among(current, tiles, "tile", np.array_equal)
        if finding.after != current or time.monotonic() <= deadline:
            findings.add(key, finding.after)
        yield finding._replace(layer=node.layer, subject=op.name)


def tune_algorithms(plan: Plan) -> Iterator[Finding]:
    """Direct against each form of Winograd. These choices change rounding."""
    device, findings = plan.device, Findings(plan.device)
    for problem, current in plan.algorithms.items():
        race = _race_of(problem, device)
        offered = candidates(problem, device.target.buffer_bytes)
        agrees = partial(_close, _HALF_ALGORITHM_ERROR if problem.half else _ALGORITHM_ERROR)
        finding = race.among(current, offered, "algorithm", agrees, reference=Algorithm())
        findings.add(problem.key, finding.after)
        it = problem.geometry
        kernel = f"{it.window.down.kernel}x{it.window.across.kernel}"
        yield finding._replace(
            layer=f"{kernel} from {it.inputs} to {it.outputs} at {it.size[0]}x{it.size[1]}"
        )


def _race_of(problem: Problem, device: Device) -> "_Race":
    """The convolution, with its gradients unless its weights are fixed."""
    image, filters, maps = Factored(problem, Algorithm()).shapes
    x, upstream = Tensor(image), Tensor(maps)
    weight = Tensor(filters, State(_noise(filters)) if problem.fixed_weights else None)
    graph, op = Graph(), Conv(problem.geometry, maps)
    outputs = [graph.apply(op, x, weight)]
    if problem.fixed_weights:
        return _Race(graph, outputs, [x], device, math.inf, problem.half)
    outputs += op.gradients(graph, graph.nodes[0], upstream)
    return _Race(graph, outputs, [x, weight, upstream], device, math.inf, problem.half)


def _noise(shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(shape).random(shape, np.float32) - np.float32(0.5)


def _close(error: float, got: Array, wanted: Array) -> bool:
    return bool(np.linalg.norm(got - wanted) <= error * np.linalg.norm(wanted))


class _Race:
    """One small graph on random operands, compiled once for each candidate."""

    def __init__(
        self,
        graph: Graph,
        outputs: list[Tensor],
        operands: Sequence[Tensor],
        device: Device,
        deadline: float,
        half: bool = False,
    ) -> None:
        self._graph, self._outputs, self._device, self._deadline = graph, outputs, device, deadline
        self._half = half
        self._uploads = {x: padded(_noise(x.shape)) for x in operands}

    def among(
        self,
        current: tuple[int, ...],
        offered: Sequence[tuple[int, ...]],
        option: str,
        agrees: Callable[[Array, Array], bool],
        reference: tuple[int, ...] | None = None,
    ) -> Finding:
        """Time each candidate for a compiler `option` whose results agree with the reference's."""
        wanted: list[Array] = []
        seconds: dict[tuple[int, ...], float] = {}
        rejected, last_trial = [], 0.0
        for candidate in dict.fromkeys([reference or current, current, *offered]):
            began = time.monotonic()
            if began + last_trial > self._deadline and seconds:
                break
            with compiling(**{option: candidate}):
                # The operands are outputs too, so that they stay intact for the repeats.
                plan = Plan(self._graph, [*self._outputs, *self._uploads], self._device, half=self._half)
            plan.run(Step(1), self._uploads)
            results = [plan.read(x) for x in self._outputs]
            wanted = wanted or results
            if all(map(agrees, results, wanted)):
                seconds[candidate] = seconds_per_run(self._device, plan.all_dispatches)
            else:
                rejected.append(candidate)
            last_trial = time.monotonic() - began
        best = min(seconds, key=lambda it: seconds[it] * (1 if it == current else _REQUIRED_GAIN))
        return Finding("", option, current, best, seconds.get(current, math.nan) / seconds[best], rejected)
