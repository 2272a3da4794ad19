"""Running a model in evaluation mode on any number of samples, in bounded memory."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuconv.compiler import Plan, Step
from gpuconv.errors import Error, OutOfMemoryError
from gpuconv.gpu import Device, DeviceChoice, open_device
from gpuconv.gpu.interrupts import heed_interrupt, uninterrupted
from gpuconv.graph import Array, Tensor, ceil_div
from gpuconv.nn.recent import Recent
from gpuconv.nn.samples import Form, Samples, forms_of
from gpuconv.nn.tracing import Trace, tensor_of, uploads
from gpuconv.ops.feed import Feed
from gpuconv.text import warn

if TYPE_CHECKING:
    from gpuconv.nn.module import Module

_LARGEST_BATCH = 512
_LARGEST_TENSOR_BYTES = 64 << 20

Names = tuple[str, ...] | None
"""The layers whose outputs are wanted, or None for the model's own."""


def run_trace(trace: Trace, plan: Plan, arrays: Sequence[Samples], step: Step) -> None:
    """Queue one run of a plan on a batch, with one array for each of the trace's feeds."""
    plan.run(step, uploads(trace.feeds, arrays))


@dataclass
class _Outline:
    """What the trace of one sample shows."""

    layers: tuple[str, ...]
    largest_batch: int

    @classmethod
    def of(cls, trace: Trace) -> "_Outline":
        sample_bytes = max(x.nbytes for node in trace.graph.nodes for x in node.outputs if x.shape[0] == 1)
        return cls(tuple(trace.features), max(1, min(_LARGEST_BATCH, _LARGEST_TENSOR_BYTES // sample_bytes)))

    def batch_size(self, count: int) -> int:
        """Even chunks, rounded up to 1 to 8, 10, 12, 14, 16, 20..., so that few sizes are ever compiled."""
        even = ceil_div(max(count, 1), ceil_div(max(count, 1), self.largest_batch))
        granule = 1 << max(0, even.bit_length() - 3)
        return ceil_div(even, granule) * granule


class _Request(NamedTuple):
    names: Names
    device: Device
    half: bool = False


class _Program(NamedTuple):
    """It keeps no trace, which would lead back to the model that owns it."""

    plan: Plan
    batch: int
    feeds: list[Feed]
    outputs: list[Tensor]
    returns_tuple: bool

    @classmethod
    def of(cls, trace: Trace, request: _Request) -> "_Program":
        names, device, half = request
        wanted = trace.outputs if names is None else [trace.features[name] for name in names]
        outputs = [tensor_of(x) for x in wanted]
        plan = Plan(trace.graph, outputs, device, half=half)
        return cls(plan, trace.batch, trace.feeds, outputs, isinstance(trace.result, tuple))

    def run(self, inputs: Sequence[Samples]) -> list[Array]:
        count, batch = len(inputs[0]), self.batch
        # An imported graph that runs whole has layers with several rows for its one sample.
        rows = [output.shape[0] // batch for output in self.outputs]
        results = [
            np.empty((count * n, *it.shape[1:]), np.float32) for it, n in zip(self.outputs, rows, strict=True)
        ]
        for start in range(0, count, batch):
            heed_interrupt()
            samples, chunk = min(batch, count - start), [array[start : start + batch] for array in inputs]
            parts = self.plan.results(Step(samples), uploads(self.feeds, chunk), self.outputs)
            for result, part, n in zip(results, parts, rows, strict=True):
                result[start * n : (start + batch) * n] = part[: samples * n]
        return results


class Predictor:
    """A model's plans. The model passes itself in, so that dropping it frees them at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outlines: Recent[_Outline] = Recent(8)
        self._programs: Recent[_Program] = Recent(8)
        self.home: Device | None = None
        """Where the model runs unless a call says otherwise."""
        self.await_training: Callable[[], None] = lambda: None
        """Waits for the steps that a Trainer has queued, and raises if one of them diverged."""

    @uninterrupted()
    def outputs(self, model: "Module", inputs: Sequence[Samples], choice: DeviceChoice, half: bool) -> Any:
        request = _Request(None, self._ready(choice, half), half)
        with self._lock:
            program = self._program(model, forms_of(inputs), len(inputs[0]), request)
            results = program.run(inputs)
        if half and not all(np.isfinite(result).all() for result in results):
            warn(
                "a result in 16 bits was not finite, as happens past 65,504, so it was computed again in f32."
            )
            return self.outputs(model, inputs, choice, half=False)
        return tuple(results) if program.returns_tuple else results[0]

    @uninterrupted()
    def features(
        self, model: "Module", inputs: Sequence[Samples], layers: Iterable[str] | None, choice: DeviceChoice
    ) -> dict[str, Array]:
        device, forms = self._ready(choice), forms_of(inputs)
        with self._lock:
            known = self._outline(model, forms).layers
            names = tuple(known if layers is None else layers)
            if unknown := [name for name in names if name not in known]:
                raise Error(
                    f"the model has no layer {unknown[0]!r}. Its layers are {', '.join(map(repr, known))}."
                )
            results = self._program(model, forms, len(inputs[0]), _Request(names, device)).run(inputs)
        return dict(zip(names, results, strict=True))

    def _ready(self, choice: DeviceChoice, half: bool = False) -> Device:
        # The same adapter may have a faster Device for 16 bits.
        home = self.home.adapter if half and self.home else self.home
        device = open_device(home if choice is None else choice, half=half)
        self.await_training()
        return device

    def _outline(self, model: "Module", forms: tuple[Form, ...]) -> _Outline:
        outlines = self._outlines
        outline = outlines.find(forms) or outlines.add(forms, model, lambda: _Outline.of(Trace(model, forms)))
        model.input_shapes = model.input_shapes or [form.shape for form in forms]
        return outline

    def _program(self, model: "Module", forms: tuple[Form, ...], count: int, request: _Request) -> _Program:
        # A stale outline can only suggest another batch size, so the usual call checks the model once.
        known = model.input_shapes and self._outlines.entries.get(forms)
        if known and (program := self._programs.find((forms, known.batch_size(count), request))):
            return program
        outline = self._outline(model, forms)
        while True:
            batch = outline.batch_size(count)
            try:
                return self._compiled(model, forms, batch, request)
            except OutOfMemoryError:
                if self._programs.entries:
                    self._programs.entries.clear()
                elif batch > 1:
                    outline.largest_batch = batch // 2
                else:
                    raise

    def _compiled(self, model: "Module", forms: tuple[Form, ...], batch: int, request: _Request) -> _Program:
        key = forms, batch, request
        return self._programs.find(key) or self._programs.add(
            key, model, lambda: _Program.of(Trace(model, forms, batch), request)
        )
