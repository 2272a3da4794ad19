"""A model, its data and the way to train it: what a recipe, a solver and fine-tuning each come down to."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpuconv import nn
from gpuconv.arguments import number, whole
from gpuconv.augment import Augmentation, ColorJitter, Crop, Cutout, Flip
from gpuconv.data import Dataset, Split
from gpuconv.errors import Error
from gpuconv.gpu import DeviceChoice
from gpuconv.graph import ceil_div
from gpuconv.images.preparing import canvas_of
from gpuconv.models.holding_out import with_validation
from gpuconv.optim import Optimizer
from gpuconv.training import Epoch, Trainer
from gpuconv.training.loop import run_length

Rule = Callable[[float, int], Optimizer]
"""From a learning rate and the run's number of steps, so that a schedule stretches to any length."""

AUGMENTATIONS: dict[str, Callable[[int], Augmentation]] = {
    "crop": lambda side: Crop(padding=max(1, side // 8)),
    "flip": lambda side: Flip(),
    "cutout": lambda side: Cutout(max(1, side // 4)),
    "jitter": lambda side: ColorJitter(0.2, 0.2, 0.2),
}
"""Each from the images' shorter side."""


@dataclass(frozen=True)
class Job:
    """A model, its data and the way to train it."""

    model: nn.Module
    dataset: Dataset
    """As the model takes it."""
    rule: Rule
    lr: float
    loss: Callable[..., nn.Traced]
    """It takes class weights as `weight`."""
    batch_size: int
    epochs: int | None = None
    steps: int | None = None
    augment: Sequence[Augmentation] = ()
    clip_norm: float | None = None
    accumulate: int = 1
    mixed_precision: bool = False
    wrap_around: bool = False

    @property
    def train(self) -> Split:
        return training_split(self.dataset)

    @property
    def validation(self) -> Split | None:
        return self.dataset.validation or self.dataset.test

    @property
    def batch(self) -> int:
        return min(whole("batch_size", self.batch_size), len(self.train.labels))

    @property
    def length(self) -> int:
        batches = ceil_div(len(self.train.labels), self.batch)
        return run_length(ceil_div(batches, whole("accumulate", self.accumulate)), self.epochs, self.steps)

    def changed(
        self,
        epochs: int | None = None,
        steps: int | None = None,
        augment: str | Sequence[Augmentation] | None = None,
        class_weights: str | Sequence[float] | None = None,
        **settings: Any,
    ) -> "Job":
        """With each argument that is not None in place of its own."""
        changes = {name: it for name, it in settings.items() if it is not None}
        if (epochs, steps) != (None, None):
            changes |= {"epochs": epochs, "steps": steps}
        if augment is not None:
            changes["augment"] = self._named_augmentations(augment) if isinstance(augment, str) else augment
        if class_weights is not None:
            changes["loss"] = partial(self.loss, weight=self._class_weights(class_weights))
        return replace(self, **changes)

    def validated(self) -> "Job":
        """With a validation split that is not the test split. It is taken from the training images."""
        if self.dataset.validation:
            return self
        return replace(self, dataset=with_validation(self.dataset, self.train))

    def splits(self, chooses: bool) -> Iterator["Job"]:
        """First the split for a new run, which `chooses` an epoch or not. Then any that an older run had."""
        yield self.validated() if chooses else self
        if self.dataset.validation:
            return
        if chooses:
            # It has trained on every image, so its test images turn into its validation.
            yield replace(self, dataset=replace(self.dataset, validation=self.dataset.test, test=None))
        else:
            with suppress(Error):
                yield self.validated()

    def trainer(self, device: DeviceChoice = None) -> Trainer:
        return Trainer(
            self.model,
            self.rule(number("lr", self.lr, least=0), self.length),
            self.loss,
            device,
            augment=self.augment,
            clip_norm=self.clip_norm,
            accumulate=self.accumulate,
            mixed_precision=self.mixed_precision,
        )

    def fit(self, trainer: Trainer, **options: Any) -> list[Epoch]:
        options = {"steps": self.length, "wrap_around": self.wrap_around, **options}
        job = self.validated() if options.get("keep_best") or options.get("patience") else self
        return trainer.fit(job.train, None, job.batch, job.validation, **options)

    def _named_augmentations(self, text: str) -> list[Augmentation]:
        names = [] if text == "none" else [name.strip() for name in text.split(",")]
        if not set(names) <= AUGMENTATIONS.keys():
            raise Error(f"augment takes 'none' or a list from {','.join(AUGMENTATIONS)}, not {text!r}")
        # A crop to the model's size is not optional.
        sizing = [it for it in self.augment if isinstance(it, Crop) and it.size is not None]
        side = min(canvas_of(self.model)[:2])
        return [*sizing, *(AUGMENTATIONS[it](side) for it in names if it != "crop" or not sizing)]

    def _class_weights(self, given: str | Sequence[float]) -> Sequence[float]:
        if not isinstance(given, str):
            return given
        if given != "balanced":
            try:
                return [float(part) for part in given.split(",")]
            except ValueError:
                raise Error(f"class weights are 'balanced' or a list such as 1,2.5, not {given!r}") from None
        counts = np.bincount(self.train.labels, minlength=len(self.model.class_names or ()))
        return [float(counts.sum() / (np.count_nonzero(counts) * max(1, count))) for count in counts]


def training_split(dataset: Dataset) -> Split:
    if dataset.train is None:
        raise Error(f"{dataset.name} holds only test images. Add its training files.")
    return dataset.train
