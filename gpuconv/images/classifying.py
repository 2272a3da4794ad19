"""Naming what pictures show."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gpuconv.arguments import whole
from gpuconv.errors import Error
from gpuconv.gpu import DeviceChoice
from gpuconv.graph import Array
from gpuconv.images.class_names import check_name_count, class_count
from gpuconv.images.preparing import Picture, canvas_of, model_input
from gpuconv.nn import Module
from gpuconv.nn.samples import Samples
from gpuconv.nn.tracing import program_of
from gpuconv.program.endings import computed_by

_BATCH_PIXELS = 32 * 224 * 224
_LARGEST_BATCH = 256


class Prediction(NamedTuple):
    label: str
    probability: float
    number: int
    """The class's position among the model's outputs."""


def classify(
    model: Module,
    images: "Picture | Iterable[Picture]",
    top: int = 5,
    device: DeviceChoice = None,
    half: bool = False,
) -> list[list[Prediction]]:
    """Each picture's `top` likeliest classes, best first. One picture counts as a list of one."""
    is_one = isinstance(images, str | bytes) or getattr(images, "ndim", 4) < 4
    pictures: Any = [images] if is_one or not _is_iterable(images) else images
    return list(predictions(model, (model_input(model, image) for image in pictures), top, device, half))


def _is_iterable(images: object) -> bool:
    return isinstance(images, Iterable) or hasattr(images, "__getitem__")


def predictions(
    model: Module, samples: Iterable[Samples], top: int, device: DeviceChoice, half: bool
) -> Iterator[list[Prediction]]:
    """`classify` for a stream of model inputs."""
    top, names = whole("top", top), model.class_names or ()
    for scores, all_chances in judged_batches(model, samples, device, half):
        for row, chances in zip(scores, all_chances, strict=True):
            best = np.argsort(-row, kind="stable")[:top].tolist()
            yield [Prediction(names[i] if names else str(i), float(chances[i]), i) for i in best]


def judged_batches(
    model: Module, samples: Iterable[Samples], device: DeviceChoice, half: bool
) -> Iterator[tuple[Array, Array]]:
    """Scores and probabilities, (N, classes), for a stream of model inputs, a batch at a time."""
    canvas, stream = canvas_of(model), iter(samples)
    size = min(_LARGEST_BATCH, max(1, _BATCH_PIXELS // (canvas.height * canvas.width)))
    while batch := list(islice(stream, size)):
        scores = _class_scores(model.predict(np.stack(batch), device=device, half=half))
        if scores.shape[1] == 1:
            scores = _both_classes(scores, model)
        check_name_count(model, scores.shape[1])
        yield scores, probabilities(scores, model)


def _both_classes(chances: Array, model: Module) -> Array:
    """A lone sigmoid gives the probability of class 1."""
    if not _ends_in_sigmoid(model):
        raise Error(
            "the model gives one number for a sample, which could be a logit or a measurement. "
            "If it tells two classes apart, end it in a sigmoid. Otherwise run it with model.predict."
        )
    return np.hstack([1 - chances, chances])


def _class_scores(output: Array | tuple[Array, ...]) -> Array:
    """Many files leave the scores as (N, classes, 1, 1)."""
    outputs = output if isinstance(output, tuple) else (output,)
    # Auxiliary classifiers, such as GoogLeNet's, come before the main one.
    scores, shapes = outputs[-1], [it.shape[1:] for it in outputs]
    if class_count(shapes) is None:
        raise Error(
            f"the model gives {' and '.join(map(str, shapes))} for a sample, "
            "not one score for each of several classes. Run it with model.predict."
        )
    if not np.isfinite(scores).all():
        raise Error("the model's output holds NaN or infinity. Check its weights, mean and scale.")
    return scores.reshape(len(scores), -1)


def probabilities(scores: Array, model: Module) -> Array:
    """The softmax of a model's scores, unless they are probabilities already."""
    # Sums show a softmax whatever follows it, such as a reshape or the mean of several.
    is_fraction = scores.min() >= 0 and scores.max() <= 1 + 1e-4
    if is_fraction and (np.allclose(scores.sum(axis=1), 1, rtol=0, atol=1e-4) or _ends_in_sigmoid(model)):
        return scores
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    result: Array = powers / powers.sum(axis=1, keepdims=True)
    return result


def _ends_in_sigmoid(model: Module) -> bool:
    program = program_of(model)
    return computed_by(program.instructions, program.outputs[-1]) == "sigmoid"
