"""Augmentation, a model and its loss as one graph, for one batch size."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuconv.augment import Augmentation, Canvas, augmented
from gpuconv.compiler import differentiate
from gpuconv.errors import Error
from gpuconv.graph import Array, State, Tensor
from gpuconv.nn import Module, Parameter, Traced
from gpuconv.nn.losses import Probabilities
from gpuconv.nn.samples import Form, Samples, check_finite, check_labels
from gpuconv.nn.tracing import Trace, tensor_of
from gpuconv.ops.feed import Feed
from gpuconv.ops.halting import Alarm, Impound, Verdict
from gpuconv.ops.loss import batch_mean, weight_divisors
from gpuconv.ops.shape import reshape
from gpuconv.ops.update import Assign
from gpuconv.training.examples import is_lazy
from gpuconv.training.probabilities import scores_behind

Loss = Callable[[Any, Traced], Traced]


class _AugmentedTrace(Trace):
    """The first input passes through the augmentations on its way to the model."""

    def __init__(
        self,
        model: Module,
        forms: Sequence[Form],
        batch: int,
        training: bool,
        augment: Sequence[Augmentation],
    ) -> None:
        self._augment = augment
        self._channels_first = model.channels_first
        self._is_bgr = model.image_format is not None and model.image_format.channel_order == "bgr"
        super().__init__(model, forms, batch, training)

    def feed(self, form: Form) -> Traced:
        fed = super().feed(form)
        if len(self.feeds) > 1 or not self._augment:
            return fed
        canvas = Canvas(self.graph, tensor_of(fed), self.training, form.is_bytes, self._is_bgr)
        return Traced(self, augmented(canvas, self._augment, self._channels_first))


class Objective:
    def __init__(
        self,
        model: Module,
        loss: Loss,
        forms: Sequence[Form],
        batch: int,
        training: bool,
        augment: Sequence[Augmentation] = (),
    ) -> None:
        self.model, self.forms = model, forms
        self.trace = trace = _AugmentedTrace(model, forms[:-1], batch, training, augment)
        self.graph = trace.graph
        self.input_shapes = [tensor_of(x).shape[1:] for x in trace.inputs]
        """What the model gets, after any crop."""
        if len(forms[-1].shape) > 1 and any(it.moves_pixels for it in augment):
            raise Error(
                f"Crop and Flip move the image but not its target, a map of {forms[-1].shape}. "
                "Augment both in your own iterable of batches."
            )
        target = trace.feed(forms[-1])
        self.outputs: list[Tensor] = []
        """The model's own, but for a file's last softmax."""
        judged = [self._judged(output) for output in trace.outputs]
        first_of_loss = len(self.graph.nodes)
        value = loss(tuple(judged) if isinstance(trace.result, tuple) else judged[0], target)
        if not isinstance(value, Traced):
            raise Error(f"the loss must return a traced tensor, as nn.cross_entropy does, not {value!r}")
        self.loss_nodes = self.graph.nodes[first_of_loss:]
        self.graph.layer = "loss"
        self.loss = (
            tensor_of(value) if tensor_of(value).shape == (1,) else batch_mean(self.graph, tensor_of(value))
        )
        self._class_weights = weight_divisors(self.graph)
        assignments = [(node, node.op) for node in self.graph.nodes if isinstance(node.op, Assign)]
        self.statistics = [x for node, op in assignments for x in node.inputs[len(op.states) :]]
        """The batch's own, on their way into the running statistics."""
        self.impounded: dict[Feed, State] = {}
        """Where each input, and the target, is copied if the batch is the first to diverge."""

    def _judged(self, output: Traced) -> Traced:
        scores = scores_behind(tensor_of(output), self.trace, self.model)
        self.outputs.append(scores or tensor_of(output))
        if scores is None:
            return output
        return Probabilities(output, reshape(self.graph, scores, (self.trace.batch, max(scores.shape[1:]))))

    def check(self, examples: Sequence[Samples]) -> None:
        for samples in examples[:-1]:
            if not is_lazy(samples):
                check_finite("x", samples)
        self.check_targets(examples[-1])

    def check_targets(self, targets: Samples) -> None:
        check_finite("y", targets)
        if self.trace.classification:
            check_labels(targets, self.trace.classification.classes)

    def divisors(self, targets: Samples) -> dict[Tensor, Array]:
        """The uploads that make each weighted loss a weighted mean over these labels."""
        return {
            divisor: np.array([weights[targets.astype(np.intp)].mean(dtype=float) or 1], np.float32)
            for divisor, weights in self._class_weights.items()
        }

    def record_in(self, log: State, gate: State, witness: Tensor | None, may_overflow: bool) -> None:
        """The batch has diverged if its loss is not finite, or a statistic, or the first row of `witness`."""
        graph, classification = self.graph, self.trace.classification
        graph.layer = "loss"
        accuracy = batch_mean(graph, classification.hits) if classification else self.loss
        if self.statistics:
            graph.add(Alarm(), graph.state(gate), *self.statistics)
        verdict = Verdict(may_overflow)
        graph.add(verdict, graph.state(log), graph.state(gate), self.loss, accuracy, witness or self.loss)
        self._hold_back_statistics(graph.state(gate))
        graph.layer = "input"
        for feed in self.trace.feeds:
            self.impounded[feed] = State.of_zeros(feed.packed.shape)
            graph.add(Impound(), graph.state(self.impounded[feed]), graph.state(gate), feed.packed)

    def _hold_back_statistics(self, gate: Tensor) -> None:
        """Running statistics change only after the verdict, and only if it leaves the gate open."""
        nodes = self.graph.nodes
        gated = [
            replace(it, op=it.op.gated(), inputs=(*it.inputs, gate))
            for it in nodes
            if isinstance(it.op, Assign)
        ]
        nodes[:] = [*(it for it in nodes if not isinstance(it.op, Assign)), *gated]

    def gradients(self, scale: State | None = None) -> dict[Parameter, Tensor]:
        """`scale` times the gradient of each trainable parameter that the loss depends on."""
        weights = {self.graph.state(it): it for _, it in self.model.named_parameters() if it.trainable}
        gradients = differentiate(
            self.graph, self.loss, self.graph.state(scale or State(np.ones(1))), weights
        )
        return {weights[x]: gradient for x, gradient in gradients.items()}
