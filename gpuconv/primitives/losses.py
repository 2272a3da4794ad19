"""The losses over class scores, which a composition would make slow and unstable."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from gpuconv.errors import Error
from gpuconv.graph import Tensor
from gpuconv.ops import loss
from gpuconv.primitives.base import Context, Order, Primitive, Real, Value, with_last
from gpuconv.primitives.rearranging import reshaped
from gpuconv.primitives.selecting import Indices
from gpuconv.primitives.sizes import resized, shape_text

_NO_NUMBER = 0.5
"""No label equals it."""


class Labels(Primitive):
    """(labels, scores): the labels in the scores' shape, with size 1 where those have their classes."""

    ignored: int | None

    def bind(self, labels: Value, scores: Value) -> Value:
        axis = scores.axis("channels")
        scores.keep_samples_apart(axis)
        shape = resized(scores.shape, [axis], [1])
        if [size for size in labels.shape if size > 1] != [size for size in shape if size > 1]:
            remedy = "Pass one class number for each, or for soft targets an array of the scores' shape."
            if scores.rank > 2 and labels.rank < 3:
                remedy = "End the model with nn.GlobalAvgPool(), or nn.Flatten() and nn.Linear."
            raise Error(
                f"the model gives scores of shape {shape_text(scores.shape)}, but the labels have shape "
                f"{shape_text(labels.shape)}. {remedy}"
            )
        if scores.shape[axis] > loss.MOST_CLASSES:
            raise Error(
                f"it takes at most {loss.MOST_CLASSES:,} classes, but the model gives {scores.shape[axis]:,}"
            )
        return reshaped(Indices(count=scores.shape[axis], ignored=self.ignored).bind(labels), shape)


class ClassLoss(Primitive):
    """(scores, Labels[, class weights]) -> each place's loss or, for "hits", 1 for a right top class."""

    operands: ClassVar[int | None] = 2

    kind: Literal["cross_entropy", "hinge"]
    setting: Real
    """The label smoothing, or the margin."""
    ignored: int | None
    gives: Literal["loss", "hits"] = "loss"

    def bind(self, scores: Value, labels: Value, *weights: Value) -> Value:
        axis = scores.axis("channels")
        if labels.shape != resized(scores.shape, [axis], [1]) or scores.shape[axis] > loss.MOST_CLASSES:
            raise Error("its labels do not suit its scores")
        if [x.shape for x in weights] not in ([], [(scores.shape[axis],)]):
            raise Error(
                f"weight has {weights[0].shape[-1]} values, but there are {scores.shape[axis]} classes. "
                "Pass one for each class."
            )
        return Value.of(self, [scores, labels, *weights], labels.shape, [axis])

    def orders(self, value: Value, found: Sequence[Order], channels_first: bool) -> Sequence[Order]:
        return [*[with_last(found[0], value.axes[0])] * 2, *found[2:]]

    def lower(self, context: Context, value: Value) -> Tensor:
        key = (
            self.kind,
            self.setting,
            self.ignored,
            *value.inputs[:2],
            *(x.array.tobytes() for x in value.inputs[2:]),
        )
        if key not in context.shared:
            constants = {
                "SMOOTHING" if self.kind == "cross_entropy" else "MARGIN": self.setting,
                "IGNORED": _NO_NUMBER if self.ignored is None else float(self.ignored),
            }
            context.shared[key] = context.graph.add(
                loss.ClassLoss(f"loss/{self.kind}.wgsl", constants), *context.inputs(value)
            )
        losses, _, hits = context.shared[key]
        return losses if self.gives == "loss" else hits
