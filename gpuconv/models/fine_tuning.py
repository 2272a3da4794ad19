"""Teaching a trained classifier other images. See docs/fine-tuning.md."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gpuconv import nn, optim
from gpuconv.augment import Augmentation
from gpuconv.data import Dataset, Split, load_dataset
from gpuconv.gpu import DeviceChoice
from gpuconv.images import ImageFormat
from gpuconv.images.preparing import canvas_of, set_canvas
from gpuconv.models.feeding import blame_guessed_size, each_split, fed_to, resized
from gpuconv.models.heads import head_of, main_classifier, set_frozen, with_new_head
from gpuconv.models.job import Job, training_split
from gpuconv.models.resuming import run_to_resume
from gpuconv.models.rewiring import graph_copy, output_shape
from gpuconv.nn.normalization import LEAST_TUNING_MOMENTUM
from gpuconv.text import listing, warn
from gpuconv.training import ranks

Source = str | os.PathLike[str] | Dataset

_HEAD_RATE_SCALE = 10.0


def fine_tune(
    model: nn.Module,
    data: Source,
    *,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    freeze: str | None = None,
    augment: str | Sequence[Augmentation] | None = None,
    class_weights: str | Sequence[float] | None = None,
    clip_norm: float | None = None,
    accumulate: int | None = None,
    mixed_precision: bool = False,
    device: DeviceChoice = None,
    **fit_options: Any,
) -> nn.Module:
    """A copy of the classifier, trained on a data set, with a new head if the classes differ.

    The named arguments are as the options of `gpuconv train`. Others, such as `out`, go to `Trainer.fit`.
    """
    whole = fine_tuning_job(model, data)
    set_frozen(whole.model, freeze)
    keep_best, out = fit_options.get("keep_best", False), fit_options.get("out")
    jobs = (
        job.changed(
            epochs,
            steps,
            augment,
            class_weights,
            batch_size=batch_size,
            lr=lr,
            clip_norm=clip_norm,
            accumulate=accumulate,
            mixed_precision=mixed_precision,
        )
        for job in whole.splits(bool(keep_best or fit_options.get("patience")))
    )
    job = next(jobs)
    if ranks.broadcast(out is not None and fit_options.get("resume")):
        folders = [Path(out).expanduser()] if out else []
        if found := run_to_resume(
            chain([job], jobs), folders, device, keep_best, fit_options.get("settings")
        ):
            job, _ = found
    job.fit(job.trainer(device), **fit_options)
    return job.model


def fine_tuning_job(model: nn.Module, data: Source) -> Job:
    """The job's model is a copy. A model that does not know its input's size learns it from the data."""
    form = model.image_format or ImageFormat()
    if isinstance(data, Dataset):
        dataset = data
    elif model.input_shapes:
        height, width, channels = canvas_of(model)
        dataset = load_dataset(data, size=(height, width), channels=channels, image_format=form)
    else:
        dataset = load_dataset(data, image_format=form)
    if not model.input_shapes:
        set_canvas(model, shape := training_split(dataset).images.shape[1:])
        with blame_guessed_size(shape):
            output_shape(model)
    canvas = canvas_of(model)

    tuned, names = main_classifier(graph_copy(model)), model.class_names
    [outputs] = output_shape(tuned)
    if names is None and outputs == len(dataset.classes):
        warn(
            f"the model's classes have no names, so they are taken in order to be {listing(dataset.classes)}."
        )
        tuned.class_names = dataset.classes
    elif names is not None and len(names) == outputs and sorted(names) == sorted(dataset.classes):
        dataset = _in_order(dataset, names)
    else:
        warn(f"a new head for {listing(dataset.classes)} replaces the one for {outputs:,} other classes.")
        tuned = with_new_head(tuned, len(dataset.classes))
        tuned.class_names = dataset.classes
    for _, parameter in head_of(tuned).named_parameters():
        parameter.rate_scale = _HEAD_RATE_SCALE
    _quicken_statistics(tuned)

    job = Job(tuned, fed_to(tuned, resized(dataset, canvas, form)), _adamw, 3e-4, nn.cross_entropy, 32, 10)
    # Grey pictures and arrays are often of writing, which a mirror spoils.
    return job.changed(augment="crop,flip") if dataset.files and canvas.channels == 3 else job


def _quicken_statistics(model: nn.GraphModule) -> None:
    for path, old in list(model.named_modules()):
        kind, settings = old.describe()
        if kind not in {"BatchNorm1d", "BatchNorm2d"}:
            continue
        momentum, total = max(old.momentum, LEAST_TUNING_MOMENTUM), settings.get("weight_total")
        changes = {"momentum": momentum, "weight_total": total and min(total, 1 / momentum)}
        if (old.momentum, total) != tuple(changes.values()):
            model[path] = new = nn.BatchNorm2d(**{**settings, **changes})
            for name, parameter in old.named_parameters():
                setattr(new, name, parameter)


def _adamw(lr: float, steps: int) -> optim.Optimizer:
    return optim.AdamW(optim.Cosine(lr, steps, warmup=steps // 10), weight_decay=0.01)


def _in_order(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """With its classes numbered as the model's are."""
    places = {name: place for place, name in enumerate(names)}
    numbers = np.array([places[name] for name in dataset.classes], np.int64)
    renumbered = each_split(dataset, lambda split: Split(split.images, numbers[split.labels]))
    return replace(renumbered, classes=tuple(names))
