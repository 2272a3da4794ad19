"""A model's structure as the viewer tells it: its stages in order, and where its classes are decided."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuconv.graph import Shape, Tensor
from gpuconv.nn import Module
from gpuconv.nn.lowered import lower_sample
from gpuconv.ops.fields import Field, receptive_fields
from gpuconv.ops.maxout import Maxout
from gpuconv.primitives.products import Linear
from gpuconv.primitives.weights import Weights
from gpuconv.primitives.windows import Conv, ConvTranspose
from gpuconv.program.program import Call

# Files often end in these. The scores before them rank alike, and their gradients do not saturate.
_AFTER_SCORES = {
    "Softmax",
    "LogSoftmax",
    "Transpose",
    "Permute",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Identity",
    "Dropout",
}
_LARGEST_BLOCK = 14
_FILTERING = Conv | ConvTranspose | Linear


@dataclass(frozen=True, eq=False)
class Stage:
    """One call of a layer."""

    number: int
    name: str
    kind: str
    block: str
    """The module that it is a part of, or nothing."""
    tensor: Tensor
    sources: tuple["Stage", ...]
    field: Field
    weight: Weights | None
    pieces: int
    winners: Tensor | None
    """For a maxout layer, which piece won at each unit."""

    @property
    def shape(self) -> Shape:
        return self.tensor.shape[1:] or self.tensor.shape

    @property
    def is_spatial(self) -> bool:
        return len(self.tensor.shape) == 4 and self.tensor.rows > 1

    def lineage(self) -> Iterator["Stage"]:
        """Itself, its source, that one's source and so on, up to the input or a merge."""
        stage = self
        yield stage
        while len(stage.sources) == 1:
            [stage] = stage.sources
            yield stage

    def filter_stage(self) -> "Stage | None":
        """The stage whose filters made these channels: for a ReLU, say, the convolution before it."""
        for stage in self.lineage():
            if stage.weight is not None or stage.tensor.channels != self.tensor.channels:
                fits = stage.weight is not None and stage.weight.stored_shape[-1] % self.tensor.channels == 0
                return stage if fits else None
        return None


class Network:
    def __init__(self, model: Module, shapes: Sequence[Shape], classifies: bool | None = None) -> None:
        """Unless a loss has told whether it `classifies`, a model that gives one row of scores does."""
        self.model = model
        self.lowered = lower_sample(model, shapes)
        self.inputs = self.lowered.inputs
        self.image = self.lowered.images()[0] if len(self.inputs[0].shape) == 4 else None
        """The first input, channels-last, or None if it is no image."""
        self.stages = self._find_stages()
        self.parameters = sum(math.prod(it.shape) for _, it in model.named_parameters() if it.trainable)
        self.flops = sum(node.op.flops(node) for node in self.lowered.graph.nodes)

        outputs = [self.lowered.sources(number)[0] for number in self.lowered.bound.program.outputs]
        # Auxiliary classifiers, such as GoogLeNet's, come before the main one.
        self.output = outputs[-1 if len({x.shape for x in outputs}) == 1 else 0]
        self.scores = None if classifies is False else self._find_scores()
        self.last_maps = self._find_last_maps()
        """The last stage before the scores that still has a layout in space."""

    @property
    def has_class_maps(self) -> bool:
        """Whether the scores are those last maps pooled, as in Network in Network."""
        if self.scores is None or self.last_maps is None:
            return False
        head = [it for it in self.scores.lineage() if it.number >= self.last_maps.number]
        return head[-1] is self.last_maps and all(
            it.tensor.channels == self.scores.tensor.channels and it.weight is None for it in head[:-1]
        )

    def class_name(self, number: int) -> str:
        names = self.model.class_names or ()
        # ImageNet's names are long lists of synonyms.
        return names[number].split(", ")[0] if number < len(names) else str(number)

    def block_of(self, stage: Stage) -> list[Stage]:
        return [it for it in self.stages if it.block == stage.block] if stage.block else [stage]

    def channel_order(self, stage: Stage) -> str | None:
        """The order of the colours, for a stage that reads pixels, with no filters before it."""
        if any(it.weight is not None for it in stage.lineage() if it is not stage):
            return None
        return (self.model.image_format and self.model.image_format.channel_order) or "rgb"

    def _find_stages(self) -> list[Stage]:
        nodes, layers = self.lowered.graph.nodes, self.lowered.layers()
        fields = receptive_fields(nodes, [self.image] if self.image else [])
        maxouts = {node.output: node for node in nodes if isinstance(node.op, Maxout)}
        blocks = _blocks([layer.call.name for layer in layers])
        stages: list[Stage] = []
        makers: dict[Tensor, Stage] = {}
        for number, (call, inputs, tensor) in enumerate(layers):
            maxout = maxouts.pop(tensor, None)
            stage = Stage(
                number,
                call.name,
                call.kind,
                block=blocks[number],
                tensor=tensor,
                sources=tuple(makers[x] for x in inputs if x in makers),
                field=fields.get(tensor),
                weight=self._weight_of(call),
                pieces=maxout.inputs[0].channels // tensor.channels if maxout else 1,
                winners=maxout.outputs[1] if maxout else None,
            )
            stages.append(stage)
            makers[tensor] = stage
        return stages

    def _weight_of(self, call: Call) -> Weights | None:
        values = map(self.lowered.bound.tape.value, range(call.start, call.stop))
        weight = next(
            (value.inputs[1].source for value in values if isinstance(value.primitive, _FILTERING)), None
        )
        return weight if isinstance(weight, Weights) and len(weight.shape) in {2, 4} else None

    def _find_scores(self) -> Stage | None:
        last = next((it for it in reversed(self.stages) if it.tensor is self.output), None)
        scores = None
        for stage in last.lineage() if last else ():
            if stage.tensor.rows == 1 and 1 < stage.tensor.channels == math.prod(self.output.shape):
                scores = stage
            if stage.kind not in _AFTER_SCORES:
                break
        return scores

    def _find_last_maps(self) -> Stage | None:
        ancestors = {self.scores}
        for stage in reversed(self.stages):
            if stage in ancestors:
                ancestors.update(stage.sources)
                # A file may turn its maps channels-first before it flattens them.
                if stage.is_spatial and stage.kind not in _AFTER_SCORES:
                    return stage
        return None


def _blocks(names: Sequence[str]) -> list[str]:
    """For each name, the outermost module around it that is small enough to take in at a glance."""
    parents = [[name[: it.start()] for it in re.finditer(r"(?<=.)[./]", name)] for name in names]
    sizes = Counter(parent for chain in parents for parent in chain)
    return [next((it for it in chain if 1 < sizes[it] <= _LARGEST_BLOCK), "") for chain in parents]
