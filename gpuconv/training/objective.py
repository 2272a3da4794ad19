"""Augmentation, a model, its loss and its metrics as one graph, for one batch size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuconv.arguments import blame
from gpuconv.augment import Canvas, augmented
from gpuconv.compiler import differentiate
from gpuconv.errors import Error
from gpuconv.graph import Array, Shape, State, Tensor
from gpuconv.nn import GraphModule, Parameter, Traced
from gpuconv.nn.lowered import Lowered
from gpuconv.nn.samples import Samples, TensorSpec, check_finite, check_labels
from gpuconv.nn.tape import Tape
from gpuconv.nn.tracing import Bound, bind
from gpuconv.nn.tree import ModuleTree
from gpuconv.ops.feed import Feed
from gpuconv.ops.halting import Alarm, FiniteCheck, RecordFigures, SaveBatch
from gpuconv.ops.update import Assign
from gpuconv.primitives.base import Value, ancestors
from gpuconv.primitives.rearranging import Expand, Permute, Reshape
from gpuconv.primitives.selecting import Indices
from gpuconv.program.endings import trail, without_softmax
from gpuconv.program.recording import OpenCall
from gpuconv.training.examples import BatchSpec, Examples, is_lazy
from gpuconv.training.state import Measure, TrainingState, checked_metrics


class Objective(Lowered):
    def __init__(
        self, state: TrainingState, spec: BatchSpec, batch: int, training: bool, augments: bool = True
    ) -> None:
        model, self.spec = state.model, spec
        if not model.is_batched:
            raise Error(
                "the model's graph mixes the samples of a batch, or has no batch axis, so it can only "
                "predict. Export it with independent samples on axis 0."
            )
        self._model, self._augment = model, state.augment * augments
        self._measures = state.loss, checked_metrics(state.metrics)
        super().__init__(model, spec.inputs, batch, training)
        tape = self.bound.tape
        self.input_shapes = [x.shape[1:] for x in self.inputs]
        """What the model gets, after any crop."""
        self.loss = self.lowering.output(self._loss).tensor
        self.metrics = {name: self.lowering.output(number).tensor for name, number in self._metrics.items()}
        marks = (
            value for value in ancestors(filter(None, tape.values)) if isinstance(value.primitive, Indices)
        )
        targets = [*map(tape.value, tape.targets)]
        self.label_ranges = [
            (targets.index(source), mark.primitive)
            for mark in marks
            if (source := _source(mark.inputs[0])) in targets and isinstance(mark.primitive, Indices)
        ]
        """The targets that are used as class numbers, each with its range."""
        assignments = [(node, node.op) for node in self.graph.nodes if isinstance(node.op, Assign)]
        self.statistics = [x for node, op in assignments for x in node.inputs[len(op.states) :]]
        """The batch's own, on their way into the running statistics."""
        self.saved_batch: dict[Feed, State] = {}
        """Where each input and target is copied if the batch is the first to diverge."""

    def _feed_inputs(self, specs: Sequence[TensorSpec]) -> list[Tensor]:
        first, *others = map(self.feed, specs)
        self._targets = [*map(self.feed, self.spec.targets)]
        if not self._augment:
            return [first, *others]
        maps = [spec.shape for spec in self.spec.targets if len(spec.shape) > 1]
        if maps and any(step.moves_pixels for step in self._augment):
            raise Error(
                f"Crop and Flip move the image but not its target, a map of {maps[0]}. "
                "Augment both in your own iterable of batches."
            )
        pixels = self._model.image_format
        canvas = Canvas(
            self.graph,
            first,
            self.training,
            specs[0].is_bytes,
            bool(pixels and pixels.channel_order == "bgr"),
        )
        return [augmented(canvas, self._augment, self._model.channels_first), *others]

    def _bind(self, model: ModuleTree, samples: Sequence[Shape], batch: int) -> Bound:
        program, tape = bound = bind(model, samples, batch)
        tape.targets = [tape.input((batch, *spec.shape)) for spec in self.spec.targets]
        tape.open_calls.append(OpenCall("loss", "", is_layer=True))
        for output in program.outputs:
            if self._ends_a_file(bound, output) and (scores := without_softmax(tape, output)) is not None:
                tape.scores[output] = scores
        outputs, targets = (
            tuple(Traced(tape, number) for number in numbers) for numbers in (program.outputs, tape.targets)
        )
        arguments = (
            outputs if program.returns_tuple else outputs[0],
            targets if len(targets) > 1 else targets[0],
        )
        loss, metrics = self._measures
        with tape.active():
            self._loss = _mean_of("the loss", loss, arguments, tape)
            self.loss_instructions = range(tape.targets[-1] + 1, len(tape.instructions))
            # A loss over classes offers its accuracy.
            self._metrics = {name: Traced(tape, x).mean().number_on(tape) for name, x in tape.metrics.items()}
            for name, metric in metrics.items():
                with blame(f"metric {name!r}"):
                    self._metrics[name] = _mean_of("a metric", metric, arguments, tape)
        self._means = {mean: Tensor((1,)) for mean in tape.target_means}
        self._given = dict(enumerate(self.inputs)) | dict(zip(tape.targets, self._targets, strict=True))
        self._given |= {mean.number: x for mean, x in self._means.items()}
        return bound

    def _ends_a_file(self, bound: Bound, output: int) -> bool:
        """A softmax that the user wrote in Python stays, as it would in PyTorch."""
        modules, last = dict(self._model.named_modules()), trail(bound.program.instructions, output)[-1]
        around = (
            call.module
            for call in bound.program.calls
            if call.start <= last < call.stop and call.module is not None
        )
        return isinstance(modules.get(next(around, "")), GraphModule)

    def check(self, examples: Examples) -> None:
        for name, arrays in ("x", examples.inputs), ("y", examples.targets):
            for samples in (samples for samples in arrays if not is_lazy(samples)):
                check_finite(name, samples)
        for target, indices in self.label_ranges:
            if not is_lazy(labels := examples.targets[target]):
                check_labels(labels, indices.count, indices.ignored)

    def target_means(self, targets: Sequence[Samples]) -> dict[Tensor, Array]:
        """The uploads that make a loss over classes a weighted mean over these labels."""
        return {
            x: np.array([mean.function(targets[mean.target][:])], np.float32)
            for mean, x in self._means.items()
        }

    def record_in(self, log: State, gate: State, probe: Tensor | None, may_overflow: bool) -> None:
        """The batch has diverged if its loss is not finite, or a statistic, or the first row of `probe`."""
        graph, (first, *others) = self.graph, [*self.metrics.values()] or [self.loss]
        graph.layer = "loss"
        if self.statistics:
            graph.add(Alarm(), graph.state(gate), *self.statistics)
        graph.add(
            FiniteCheck(may_overflow),
            graph.state(log),
            graph.state(gate),
            self.loss,
            first,
            probe or self.loss,
        )
        graph.add(RecordFigures(), graph.state(log), *others)
        self._hold_back_statistics(graph.state(gate))
        graph.layer = "input"
        for feed in self.feeds:
            self.saved_batch[feed] = State.of_zeros(feed.packed.shape)
            graph.add(SaveBatch(), graph.state(self.saved_batch[feed]), graph.state(gate), feed.packed)

    def _hold_back_statistics(self, gate: Tensor) -> None:
        """Running statistics change only after the finite check, and only if it leaves the gate open."""
        nodes = self.graph.nodes
        gated = [
            replace(node, op=node.op.gated(), inputs=(*node.inputs, gate))
            for node in nodes
            if isinstance(node.op, Assign)
        ]
        nodes[:] = [*(node for node in nodes if not isinstance(node.op, Assign)), *gated]

    def gradients(self, scale: State | None = None) -> dict[Parameter, Tensor]:
        """`scale` times the gradient of each trainable parameter that the loss depends on."""
        weights = {self.graph.state(x): x for x in self._model.parameters() if x.trainable}
        gradients = differentiate(
            self.graph, self.loss, self.graph.state(scale or State(np.ones(1))), weights
        )
        return {weights[x]: gradient for x, gradient in gradients.items()}

    def why_nothing_trains(self) -> str:
        instructions, needed = self.bound.tape.instructions, {self._loss}
        for number in reversed(range(len(instructions))):
            if number in needed and (line := instructions[number].origin):
                return (
                    "no gradient passes through a comparison, argmax, floor or detach, so the loss trains "
                    f"nothing. Use a smooth form such as softmax, or make this a metric. ({line})"
                )
            needed.update(instructions[number].inputs * (number in needed))
        return "the loss depends on no trainable parameter, so there is nothing to train"


def _mean_of(what: str, measure: Measure, arguments: tuple[Any, Any], tape: Tape) -> int:
    if not isinstance(value := measure(*arguments), Traced):
        raise Error(f"{what} must return a traced tensor, as nn.cross_entropy does, not {value!r}")
    return value.mean().number_on(tape)


def _source(value: Value) -> Value:
    while isinstance(value.primitive, Reshape | Permute | Expand | Indices):
        value = value.inputs[0]
    return value
