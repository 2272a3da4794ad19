"""Losses: functions of a model's traced output and the target, averaged over the batch."""

from numpy.typing import ArrayLike

from gpuconv.arguments import LARGEST_FLOAT, blame, number
from gpuconv.errors import Error
from gpuconv.graph import State, Tensor
from gpuconv.nn.layer import sample_shape
from gpuconv.nn.samples import real_array
from gpuconv.nn.tracing import Classification, Traced, tensor_of
from gpuconv.ops import loss, pointwise


class Probabilities(Traced):
    """What a loss gets from a model whose file ends in a softmax."""

    def __init__(self, output: Traced, scores: Tensor) -> None:
        super().__init__(output.trace, output.tensor)
        self.scores = Traced(output.trace, scores)
        """What that softmax was given, as (N, classes)."""


def cross_entropy(
    logits: Traced, labels: Traced, label_smoothing: float = 0.0, *, weight: ArrayLike | None = None
) -> Traced:
    """Softmax cross-entropy of (N, classes) against class numbers. `weight` has one for each class."""
    with blame("cross_entropy"):
        op = loss.cross_entropy(number("label_smoothing", label_smoothing, 0, 1))
        scores = logits.scores if isinstance(logits, Probabilities) else logits
        return _class_loss(op, scores, labels, weight, normalised=True)


def multi_margin_loss(
    scores: Traced, labels: Traced, margin: float = 1.0, *, weight: ArrayLike | None = None
) -> Traced:
    """The multiclass SVM loss. As in PyTorch, it is divided by the number of classes."""
    with blame("multi_margin_loss"):
        return _class_loss(loss.hinge(number("margin", margin)), scores, labels, weight, normalised=False)


def mse_loss(output: Traced, target: Traced) -> Traced:
    """The mean squared error over all elements."""
    with blame("mse_loss"):
        _expect_traced(output, target)
        got, wanted, graph = tensor_of(output), tensor_of(target), output.trace.graph
        if got.shape != wanted.shape:
            raise Error(
                f"the model gives {sample_shape(got)}, but the targets are {sample_shape(wanted)}. "
                "Reshape the targets, or change the last layer."
            )
    graph.layer = "loss"
    squares = graph.apply(pointwise.SQUARE, pointwise.subtract(graph, got, wanted))
    return Traced(output.trace, loss.batch_mean(graph, squares))


def _class_loss(
    op: loss.ClassLoss, scores: Traced, labels: Traced, weight: ArrayLike | None, normalised: bool
) -> Traced:
    """If `normalised`, a weighted loss is divided by the sum of its labels' weights, not by their number."""
    _expect_traced(scores, labels)
    trace = scores.trace
    trace.graph.layer = "loss"
    inputs = [tensor_of(scores), tensor_of(labels)]
    if weight is not None:
        inputs += [trace.graph.state(_class_weights(weight)), *[Tensor((1,))] * normalised]
    losses, _, hits = trace.graph.add(op, *inputs)
    classes = tensor_of(scores).channels
    # With several such losses, the first gives the accuracy, and labels must suit them all.
    first = trace.classification or Classification(classes, hits)
    trace.classification = first._replace(classes=min(first.classes, classes))
    return Traced(trace, loss.batch_mean(trace.graph, losses))


def _class_weights(weight: ArrayLike) -> State:
    weights = real_array("weight", weight)
    if weights.ndim != 1 or not ((weights >= 0) & (weights < LARGEST_FLOAT)).all() or not weights.any():
        raise Error("weight must list a finite number of at least 0 for each class, and not only zeros")
    return State(weights)


def _expect_traced(output: object, target: object) -> None:
    if isinstance(output, tuple | list):
        raise Error(
            "the model has several outputs. Choose one: loss=lambda out, y: nn.cross_entropy(out[0], y)"
        )
    if not isinstance(output, Traced) or not isinstance(target, Traced):
        raise Error("a loss is not called on arrays. Pass it to Trainer(loss=...).")
