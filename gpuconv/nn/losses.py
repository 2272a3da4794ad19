"""Losses: functions of a model's traced output and the target. They have PyTorch's arguments and arithmetic.

`reduction` is "mean", "sum" or "none". Only the real samples of a short batch count.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.arguments import LARGEST_FLOAT, blame, number, one_of, whole
from gpuconv.errors import Error
from gpuconv.nn.functional import where
from gpuconv.nn.samples import Samples, real_array
from gpuconv.nn.tape import TargetMean, current_tape
from gpuconv.nn.traced import Traced, apply, record
from gpuconv.primitives import losses, reductions
from gpuconv.primitives.rearranging import PerChannel, Reshape
from gpuconv.primitives.sizes import shape_text

_NO_LABEL = -100
_SMALLEST = float(np.finfo(np.float32).tiny)


def cross_entropy(
    logits: Traced,
    labels: Traced,
    label_smoothing: float = 0.0,
    *,
    weight: ArrayLike | None = None,
    ignore_index: int = _NO_LABEL,
    reduction: str = "mean",
) -> Traced:
    """Softmax cross-entropy of (N, classes) or of maps (N, H, W, classes).

    `labels` are class numbers, or probabilities in the shape of the logits. `weight` has one for each class.
    """
    with blame("cross_entropy"):
        _expect_traced(logits, labels)
        tape, smoothing = current_tape(), number("label_smoothing", label_smoothing, 0, 1)
        scores = Traced(tape, tape.scores.get(logits.number_on(tape), logits.number_on(tape)))
        weights, value = _class_weights(weight), scores.bound()
        if labels.bound().shape != value.shape or value.shape[value.axis("channels")] == 1:
            ignored = whole("ignore_index", ignore_index, -(2**24), 2**24)
            each = _class_loss("cross_entropy", smoothing, scores, labels, weights, ignored)
            # The mean is over the weights of the labels that count.
            return _reduced(
                each / _mean_weight(labels, weights, ignored) if reduction == "mean" else each, reduction
            )
        wanted = labels * (1 - smoothing) + smoothing / value.shape[value.channels] if smoothing else labels
        wanted = (
            wanted if weights is None else wanted * record(PerChannel, weights, scores, argument="weight")
        )
        _note_accuracy(scores.argmax(value.channels) == labels.argmax(value.channels))
        return _reduced(-(wanted * scores.log_softmax(value.channels)).sum(value.channels), reduction)


def multi_margin_loss(
    scores: Traced,
    labels: Traced,
    margin: float = 1.0,
    *,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> Traced:
    """The multiclass SVM loss of (N, classes). As in PyTorch, it is divided by the number of classes."""
    with blame("multi_margin_loss"):
        _expect_traced(scores, labels)
        return _reduced(
            _class_loss("hinge", number("margin", margin), scores, labels, _class_weights(weight), None),
            reduction,
        )


def mse_loss(output: Traced, target: Traced, *, reduction: str = "mean") -> Traced:
    """The squared error of each element."""
    with blame("mse_loss"):
        return _reduced((_like(target, output) - output).square(), reduction)


def l1_loss(output: Traced, target: Traced, *, reduction: str = "mean") -> Traced:
    """The absolute error of each element."""
    with blame("l1_loss"):
        return _reduced((_like(target, output) - output).abs(), reduction)


def smooth_l1_loss(output: Traced, target: Traced, *, reduction: str = "mean", beta: float = 1.0) -> Traced:
    """The absolute error of each element, rounded off by a parabola where it is below `beta`."""
    with blame("smooth_l1_loss"):
        error, beta = (_like(target, output) - output).abs(), number("beta", beta, least=0)
        return _reduced(
            where(error < beta, error.square() * (0.5 / beta), error - beta / 2) if beta else error, reduction
        )


def binary_cross_entropy_with_logits(
    logits: Traced, target: Traced, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Traced:
    """A yes or no for each element, with targets from 0 to 1. Weights broadcast against the logits."""
    with blame("binary_cross_entropy_with_logits"):
        target = _like(target, logits)
        missed = target * apply("softplus", -logits)
        each = (missed if pos_weight is None else missed * pos_weight) + (1 - target) * apply(
            "softplus", logits
        )
        return _reduced(each if weight is None else each * weight, reduction)


def kl_div(
    log_probabilities: Traced, target: Traced, *, reduction: str = "mean", log_target: bool = False
) -> Traced:
    """The Kullback-Leibler divergence of each element. "batchmean" is the usual reduction."""
    with blame("kl_div"):
        target = _like(target, log_probabilities)
        chances, logarithms = (
            (target.exp(), target) if log_target else (target, target.clamp(_SMALLEST).log())
        )
        each = chances * (logarithms - log_probabilities)
        if reduction == "batchmean":
            return record(reductions.Reduce, each, operation="sum", axes="1:").mean()
        return _reduced(each, reduction)


def dice_loss(
    logits: Traced, target: Traced, *, smooth: float = 1.0, ignore_index: int = _NO_LABEL
) -> Traced:
    """1 less the classes' mean of (2 * overlap + smooth) / (both areas + smooth), summed over the batch.

    Logits of one channel go through a sigmoid, against a mask of 0 and 1. Several go through a softmax,
    against class numbers or probabilities.
    """
    with blame("dice_loss"):
        _expect_traced(logits, target)
        value, smooth = logits.bound(), number("smooth", smooth, least=0)
        classes = value.shape[axis := value.axis("channels")]
        chances = logits.sigmoid() if classes == 1 else logits.softmax(axis)
        if classes == 1 or target.bound().shape == value.shape:
            wanted = labels = _like(target, logits)
        else:
            labels = record(losses.Labels, target, logits, ignored=ignore_index)
            wanted = labels == record(PerChannel, np.arange(classes), logits)
        others = [other for other in range(value.rank) if other != axis]
        counts = labels != ignore_index
        overlap, areas = (chances * wanted * counts).sum(others), ((chances + wanted) * counts).sum(others)
        return 1 - ((2 * overlap + smooth) / (areas + smooth)).mean()


def _class_loss(
    kind: str, setting: float, scores: Traced, labels: Traced, weights: Samples | None, ignored: int | None
) -> Traced:
    """At each place, in the labels' shape."""
    aligned = record(losses.Labels, labels, scores, ignored=ignored)
    operands = [scores, aligned, *[weights] * (weights is not None)]
    each, hits = (
        record(
            Reshape,
            record(losses.ClassLoss, *operands, kind=kind, setting=setting, ignored=ignored, gives=gives),
            shape=labels.bound().shape,
        )
        for gives in ("loss", "hits")
    )
    _note_accuracy(hits if ignored is None else hits / _mean_weight(labels, None, ignored))
    return each


def _note_accuracy(hits: Traced) -> None:
    """With several losses over classes, the first gives the accuracy."""
    tape = current_tape()
    tape.metrics.setdefault("accuracy", hits.number_on(tape))


def _mean_weight(labels: Traced, weights: Samples | None, ignored: int) -> Traced:
    tape = current_tape()
    if (number := labels.number_on(tape)) in tape.targets:
        given = TargetMean(
            tape.input(()), tape.targets.index(number), partial(_host_mean_weight, weights, ignored)
        )
        tape.target_means.append(given)
        return Traced(tape, given.number)
    each = (
        labels != ignored
        if weights is None
        else ((labels[..., None] == np.arange(len(weights))) * weights).sum(-1)
    )
    return each.mean().clamp(_SMALLEST).detach()


def _host_mean_weight(weights: Samples | None, ignored: int, labels: Samples) -> float:
    counted = labels != ignored
    total = (
        np.count_nonzero(counted)
        if weights is None
        else weights[labels[counted].astype(np.intp)].sum(dtype=float)
    )
    return float(total / labels.size) or 1.0


def _class_weights(weight: ArrayLike | None) -> Samples | None:
    if weight is None:
        return None
    weights = real_array("weight", weight)
    if weights.ndim != 1 or not ((weights >= 0) & (weights < LARGEST_FLOAT)).all() or not weights.any():
        raise Error("weight must list a finite number of at least 0 for each class, and not only zeros")
    return weights.astype(np.float32)


def _like(target: Traced, output: Traced) -> Traced:
    """The target in the output's shape, from which it may differ by axes of size 1."""
    _expect_traced(output, target)
    got, wanted = output.bound().shape, target.bound().shape
    if [size for size in got if size > 1] != [size for size in wanted if size > 1]:
        raise Error(
            f"the model gives {shape_text(got)}, but the targets are {shape_text(wanted)}. "
            "Reshape the targets, or change the last layer."
        )
    return target if got == wanted else target.reshape(got)


def _reduced(each: Traced, reduction: str) -> Traced:
    if one_of("reduction", reduction, ("mean", "sum", "none")) == "none":
        return each
    return each.mean() if reduction == "mean" else each.sum()


def _expect_traced(output: object, target: object) -> None:
    if isinstance(output, tuple | list):
        raise Error(
            "the model has several outputs. Choose one: loss=lambda out, y: nn.cross_entropy(out[0], y)"
        )
    if isinstance(target, tuple | list):
        raise Error("there are several targets. Choose one: loss=lambda out, y: nn.cross_entropy(out, y[0])")
    if not isinstance(output, Traced) or not isinstance(target, Traced):
        raise Error("a loss is not called on arrays. Pass it to Trainer(loss=...).")
