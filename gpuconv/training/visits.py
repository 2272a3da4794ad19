"""What a trainer left in a run folder, which its next `fit` there builds on."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpuconv.arguments import blame
from gpuconv.files import native
from gpuconv.files.stand_ins import newest
from gpuconv.graph import Array
from gpuconv.nn import Module
from gpuconv.training.batches import Part
from gpuconv.training.evaluation import Evaluation
from gpuconv.training.history import Epoch


class Visit(NamedTuple):
    stamp: tuple[int, int] | None
    """Of the checkpoint. Another run that has written there since has changed it."""
    epoch: Epoch | None
    """The one whose weights the model file holds."""
    data: str
    versions: list[int]
    """Of the trainer's weights."""


def stamp_of(checkpoint: Path) -> tuple[int, int] | None:
    if not (path := newest(checkpoint)).exists():
        return None
    return (status := path.stat()).st_mtime_ns, status.st_size


def versions_of(model: Module) -> list[int]:
    return [parameter.version for _, parameter in model.named_parameters()]


def epoch_to_beat(path: Path, epoch: Epoch, evaluation: Evaluation) -> tuple[Epoch, dict[str, Array]] | None:
    """The saved model's weights, and its epoch as this evaluation judges it. None if it is another model."""
    if not (path := newest(path)).exists():
        return None
    with blame(str(path)):
        weights = native.read(path).model.state_dict()
    model = evaluation.trainer.model
    current = model.state_dict()
    if shapes_of(weights) != shapes_of(current):
        return None
    if evaluation.batches.is_single_use:
        return None if epoch.validation_loss is None else (epoch, weights)
    try:
        model.load_state_dict(weights)
        score = Evaluation(evaluation.trainer, evaluation.batches, Part()).score()
    finally:
        model.load_state_dict(current)
    return replace(epoch, validation_loss=score.loss, validation_metrics=score.metrics), weights


def shapes_of(arrays: dict[str, Array]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}
