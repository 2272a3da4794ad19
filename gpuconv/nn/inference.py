"""Running a model in evaluation mode on any number of samples, in bounded memory."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuconv.compiler import Plan, Step
from gpuconv.errors import OutOfMemoryError
from gpuconv.gpu import Device, DeviceChoice, open_device
from gpuconv.gpu.interrupts import heed_interrupt, uninterrupted
from gpuconv.graph import Array, ceil_div
from gpuconv.graph.layout import byte_size
from gpuconv.nn.lowered import Lowered, uploads
from gpuconv.nn.recent import Recent
from gpuconv.nn.samples import Samples, TensorSpec, specs_of
from gpuconv.nn.tracing import bind, mixes_samples
from gpuconv.nn.tree import ModuleTree
from gpuconv.ops.feed import Feed
from gpuconv.primitives.base import Value, ancestors
from gpuconv.primitives.sizes import at_batch, batch_axis
from gpuconv.program.lowering import Readout
from gpuconv.program.program import outputs_by_name
from gpuconv.text import warn

_LARGEST_BATCH = 512
_LARGEST_TENSOR_BYTES = 64 << 20


@dataclass
class _Chunking:
    largest_batch: int | None
    """None for a model that mixes its samples, which must all run together."""

    @classmethod
    def of(cls, model: ModuleTree, specs: Sequence[TensorSpec]) -> "_Chunking":
        if mixes_samples(model, samples := [spec.shape for spec in specs]):
            return cls(None)
        values = ancestors(filter(None, bind(model, samples).tape.values))
        sample_bytes = max(_sample_bytes(value) for value in values if batch_axis(value.shape) is not None)
        return cls(max(1, min(_LARGEST_BATCH, _LARGEST_TENSOR_BYTES // sample_bytes)))

    def batch_size(self, count: int) -> int:
        """Even chunks, rounded up to 1 to 8, 10, 12, 14, 16, 20..., so that few sizes are ever compiled."""
        if self.largest_batch is None:
            return max(count, 1)
        even = ceil_div(max(count, 1), ceil_div(max(count, 1), self.largest_batch))
        granule = 1 << max(0, even.bit_length() - 3)
        return ceil_div(even, granule) * granule


def _sample_bytes(value: Value) -> int:
    sizes = at_batch(value.shape, 1)
    return byte_size((math.prod(sizes) // sizes[value.channels], sizes[value.channels]))


class _Request(NamedTuple):
    device: Device
    half: bool = False
    features: bool = False
    names: tuple[str, ...] | None = None
    """The features that are wanted, or None for all."""


class _Runner(NamedTuple):
    """It keeps no tape, which would lead back to the model that owns it."""

    plan: Plan
    batch: int
    feeds: list[Feed]
    readouts: dict[Any, Readout]
    returns_tuple: bool

    @classmethod
    def of(cls, lowered: Lowered, request: _Request) -> "_Runner":
        program, lowering = lowered.bound.program, lowered.lowering
        readouts: dict[Any, Readout]
        if request.features:
            wanted = outputs_by_name(lowered.bound.calls(), request.names)
            readouts = {name: lowering.feature(number) for name, number in wanted.items()}
        else:
            readouts = dict(enumerate(map(lowering.output, program.outputs)))
        plan = Plan(
            lowered.graph,
            [readout.tensor for readout in readouts.values()],
            request.device,
            half=request.half,
        )
        return cls(plan, lowered.batch, lowered.feeds, readouts, program.returns_tuple)

    def run(self, inputs: Sequence[Samples]) -> list[Array]:
        count, batch, readouts = len(inputs[0]), self.batch, self.readouts.values()
        results = [np.empty(at_batch(readout.shape, count), np.float32) for readout in readouts]
        for start in range(0, count, batch):
            heed_interrupt()
            samples, chunk = min(batch, count - start), [array[start : start + batch] for array in inputs]
            parts = self.plan.results(Step(samples), uploads(self.feeds, chunk), [x.tensor for x in readouts])
            for result, part, readout in zip(results, parts, readouts, strict=True):
                result[_samples(readout, start, samples)] = readout.array(part)[_samples(readout, 0, samples)]
        return results


def _samples(readout: Readout, start: int, count: int) -> Any:
    """The index of these samples. A tensor that holds none is the same for every chunk."""
    if (axis := batch_axis(readout.shape)) is None:
        return ...
    each = at_batch(readout.shape, 1)[axis]
    return (*[slice(None)] * axis, slice(start * each, (start + count) * each))


class Predictor:
    """A model's plans. The model passes itself in, so that dropping it frees them at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._chunkings: Recent[_Chunking] = Recent(8)
        self._runners: Recent[_Runner] = Recent(8)
        self.home: Device | None = None
        """Where the model runs unless a call says otherwise."""
        self.await_training: Callable[[], None] = lambda: None
        """Waits for the steps that a Trainer has queued, and raises if one of them diverged."""

    @uninterrupted()
    def outputs(self, model: ModuleTree, inputs: Sequence[Samples], choice: DeviceChoice, half: bool) -> Any:
        request = _Request(self._ready(choice, half), half)
        with self._lock:
            runner = self._runner(model, specs_of(inputs), len(inputs[0]), request)
            results = runner.run(inputs)
        if half and not all(np.isfinite(result).all() for result in results):
            warn(
                "a result in 16 bits was not finite, as happens past 65,504, so it was computed again in f32."
            )
            return self.outputs(model, inputs, choice, half=False)
        return tuple(results) if runner.returns_tuple else results[0]

    @uninterrupted()
    def features(
        self, model: ModuleTree, inputs: Sequence[Samples], layers: Iterable[str] | None, choice: DeviceChoice
    ) -> dict[str, Array]:
        request = _Request(
            self._ready(choice), features=True, names=None if layers is None else tuple(layers)
        )
        with self._lock:
            runner = self._runner(model, specs_of(inputs), len(inputs[0]), request)
            return dict(zip(runner.readouts, runner.run(inputs), strict=True))

    def _ready(self, choice: DeviceChoice, half: bool = False) -> Device:
        # The same adapter may have a faster Device for 16 bits.
        home = self.home.adapter if half and self.home else self.home
        device = open_device(home if choice is None else choice, half=half)
        self.await_training()
        return device

    def _runner(
        self, model: ModuleTree, specs: tuple[TensorSpec, ...], count: int, request: _Request
    ) -> _Runner:
        # A stale chunking can only suggest another batch size, so the usual call checks the model once.
        known = model.input_shapes and self._chunkings.entries.get(specs)
        if known and (runner := self._runners.find((specs, known.batch_size(count), request))):
            return runner
        chunking = self._chunkings.find(specs) or self._chunkings.add(
            specs, model, lambda: _Chunking.of(model, specs)
        )
        while True:
            batch = chunking.batch_size(count)
            try:
                runner = self._compiled(model, specs, batch, request)
            except OutOfMemoryError:
                if self._runners.entries:
                    self._runners.entries.clear()
                elif batch > 1 and chunking.largest_batch:
                    chunking.largest_batch = batch // 2
                else:
                    raise
            else:
                model.input_shapes = model.input_shapes or [spec.shape for spec in specs]
                return runner

    def _compiled(
        self, model: ModuleTree, specs: tuple[TensorSpec, ...], batch: int, request: _Request
    ) -> _Runner:
        key = specs, batch, request
        return self._runners.find(key) or self._runners.add(
            key, model, lambda: _Runner.of(Lowered(model, specs, batch), request)
        )
