"""A net's loss layers as one loss for a Trainer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

from numpy.typing import ArrayLike

from gpuconv import nn
from gpuconv.errors import Error
from gpuconv.files.caffe.schema import Layer
from gpuconv.nn import Traced


@dataclass(frozen=True, eq=False)
class NetLoss:
    terms: Sequence[tuple[int, Layer]]
    """Each loss layer, with the number of the model's output that it judges."""
    batch_size: int

    def __call__(self, outputs: Any, labels: Traced, weight: ArrayLike | None = None) -> Traced:
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        # The first loss gives the accuracy, and a net's main classifier comes after its auxiliary ones.
        terms = [self._term(layer, outputs[i], labels, weight) for i, layer in reversed(self.terms)]
        total: Traced = reduce(add, terms)
        return total

    def _term(self, layer: Layer, scores: Traced, labels: Traced, weight: ArrayLike | None) -> Traced:
        shape = scores.bound().shape[1:]
        if any(size != 1 for size in shape[1:]):
            raise Error(
                f"layer {layer.name!r} gets {shape} for an image, not one score for each class. "
                "Give the size that the net was made for with --input."
            )
        scores = scores.flatten(1)
        factor = layer.loss_weight[0] if layer.loss_weight else 1.0
        # Beside a hinge loss, this only counts the hits and checks the labels.
        loss = nn.cross_entropy(scores, labels, weight=weight)
        if layer.type == "HingeLoss":
            if weight is not None:
                raise Error(f"layer {layer.name!r} is a HingeLoss, which takes no class weights")
            loss = _one_against_all(scores, labels, squared=layer.hinge_loss_param.norm == "L2")
        elif layer.loss_param.normalization == "NONE":
            factor *= self.batch_size
        return loss if factor == 1 else loss * factor


def check_loss(layer: Layer, label: str | None) -> None:
    if layer.type == "EuclideanLoss":
        raise Error(
            "a data set holds classes, not the targets of a EuclideanLoss. Use nn.mse_loss in Python."
        )
    if layer.bottom[1:] != [label]:
        raise Error("its bottoms must be the scores and the data layer's labels")
    if layer.loss_param.ignore_label is not None:
        raise Error("ignore_label is not supported. Leave those images out of the data.")


def _one_against_all(scores: Traced, labels: Traced, squared: bool) -> Traced:
    """Caffe's hinge: the right class should score above 1, and each other below -1."""
    excess = (1 + scores * (1 - 2 * nn.one_hot(labels.reshape(-1), scores.shape[1]))).relu()
    return (excess.square() if squared else excess).sum(1).mean()
