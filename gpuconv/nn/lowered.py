"""A model as a graph of ops, for one batch size."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from gpuconv.compiler import Plan, Step
from gpuconv.graph import Graph, Shape, Tensor
from gpuconv.nn.samples import Samples, TensorSpec
from gpuconv.nn.tracing import Bound, bind
from gpuconv.nn.tree import ModuleTree
from gpuconv.ops.feed import Feed
from gpuconv.primitives.rearranging import Channels
from gpuconv.primitives.sizes import BATCH, NeedsExactBatchError
from gpuconv.program.lowering import Lowering
from gpuconv.program.program import Call


class LoweredLayer(NamedTuple):
    call: Call
    inputs: list[Tensor]
    output: Tensor


class Lowered:
    def __init__(
        self, model: ModuleTree, specs: Sequence[TensorSpec], batch: int = 1, training: bool = False
    ) -> None:
        self.graph, self.batch, self.training = Graph(layer="input"), batch, training
        self.feeds: list[Feed] = []
        self.inputs = self._feed_inputs(specs)
        self._given = dict(enumerate(self.inputs))
        """The tensor for each input of the tape."""
        samples = [x.shape[1:] if spec.shape else () for x, spec in zip(self.inputs, specs, strict=True)]
        bound = None
        with suppress(NeedsExactBatchError):
            bound = self._bind(model, samples, BATCH)
        self.is_exact = bound is None
        """Then a batch must have exactly `batch` samples."""
        self.bound = bound or self._bind(model, samples, batch)
        self.lowering = Lowering(self.bound.tape, self._given, self.graph, batch, training)

    @cached_property
    def outputs(self) -> list[Tensor]:
        return [self.lowering.output(number).tensor for number in self.bound.program.outputs]

    def layers(self) -> list[LoweredLayer]:
        """The calls of layers that give one tensor, in order."""
        calls = (call for call in self.bound.calls() if call.is_layer)
        return [
            LoweredLayer(
                call,
                [x for number in call.inputs for x in self.sources(number)],
                self.lowering.stored(call.outputs[0]),
            )
            for call in calls
        ]

    def sources(self, number: int) -> list[Tensor]:
        """The inputs and the layers' outputs that a value is, or that it is made from between layers."""
        found, waiting, tape = {}, [number], self.bound.tape
        while waiting:
            if (x := waiting.pop()) < len(self.inputs) or x in self._layer_outputs:
                found[x] = self.lowering.stored(x)
            elif not tape.value(x).is_known:
                waiting += tape.instructions[x].inputs[::-1]
        return list(found.values())

    @cached_property
    def _layer_outputs(self) -> set[int]:
        return {call.outputs[0] for call in self.bound.calls() if call.is_layer}

    def images(self) -> list[Tensor]:
        """The inputs that are images, channels-last. One that comes channels-first is turned at once."""
        marks = {
            x.inputs[0]: number
            for number, x in reversed(list(enumerate(self.bound.program.instructions)))
            if x.primitive == Channels.name
        }
        turned = (self.lowering.stored(marks.get(number, number)) for number in range(len(self.inputs)))
        return [x for x in turned if len(x.shape) == 4]

    def feed(self, spec: TensorSpec) -> Tensor:
        self.graph.layer = "input"
        self.feeds.append(Feed(self.graph, (self.batch, *(spec.shape or (1,))), spec.is_bytes))
        return self.feeds[-1].tensor

    def run(self, plan: Plan, arrays: Sequence[Samples], step: Step) -> None:
        """Queue one run of a plan of this graph, with one array for each feed."""
        plan.run(step, uploads(self.feeds, arrays))

    def _feed_inputs(self, specs: Sequence[TensorSpec]) -> list[Tensor]:
        return [*map(self.feed, specs)]

    def _bind(self, model: ModuleTree, samples: Sequence[Shape], batch: int) -> Bound:
        return bind(model, samples, batch)


def lower_sample(model: ModuleTree, shapes: Sequence[Shape] | None = None) -> Lowered:
    """One float sample in evaluation mode, by default of the model's own `input_shapes`."""
    lowered = Lowered(
        model, [TensorSpec(tuple(shape), is_bytes=False) for shape in shapes or model.input_shapes or ()]
    )
    _ = lowered.outputs
    return lowered


def uploads(feeds: Sequence[Feed], arrays: Sequence[Samples]) -> dict[Tensor, Samples]:
    """What a plan needs to run on a batch, given one array for each feed."""
    return {feed.packed: feed.pack(array) for feed, array in zip(feeds, arrays, strict=True)}
