"""The Trainer: a stepper with the loop, the evaluation and the viewer that users call."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from gpuconv.augment import Augmentation
from gpuconv.compiler import Step
from gpuconv.data.provenance import record_scale, record_training
from gpuconv.errors import Error
from gpuconv.gpu import DeviceChoice
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.graph import Array
from gpuconv.images.class_names import check_class_names
from gpuconv.nn import Module, cross_entropy
from gpuconv.optim import Optimizer
from gpuconv.training import ranks
from gpuconv.training.autotune import AutoTuner
from gpuconv.training.batches import Batch, Data, Part, batches_of
from gpuconv.training.evaluation import Evaluation
from gpuconv.training.examples import Inputs, as_examples, centred
from gpuconv.training.fitting import watchers
from gpuconv.training.health import check_health
from gpuconv.training.history import Epoch
from gpuconv.training.loop import Observer, Run
from gpuconv.training.metrics import Metrics, Score
from gpuconv.training.snapshot import follow_rank_zero
from gpuconv.training.state import Measure
from gpuconv.training.stepper import Stepper
from gpuconv.training.visits import Visit

if TYPE_CHECKING:
    from gpuconv.viewer import Watcher


class Trainer(Stepper):
    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        loss: Measure = cross_entropy,
        device: DeviceChoice = None,
        *,
        metrics: Mapping[str, Measure] | None = None,
        augment: Sequence[Augmentation] = (),
        clip_norm: float | None = None,
        accumulate: int = 1,
        mixed_precision: bool = False,
    ) -> None:
        """`metrics` names functions like the loss. `clip_norm` caps the joint L2 norm of all gradients.

        `accumulate` batches make one step.
        """
        super().__init__(
            model, optimizer, loss, device, metrics or {}, augment, clip_norm, accumulate, mixed_precision
        )
        self._visits: dict[Path, Visit] = {}
        """The run folders that this trainer has written, and so may write again."""
        self._watcher: Watcher | None = None
        model.run_on(self.device)
        model.await_training_with(self.log.flush)

    def __reduce__(self) -> NoReturn:
        raise Error("a Trainer cannot be copied or pickled. Copy its model, or resume from a run folder.")

    def fit(
        self,
        data: Data,
        epochs: int | None = None,
        batch_size: int = 128,
        validation: Data | None = None,
        out: str | os.PathLike[str] | None = None,
        view: bool = False,
        *,
        record: str | os.PathLike[str] | None = None,
        steps: int | None = None,
        shuffle: bool = True,
        wrap_around: bool = False,
        progress: bool = True,
        observers: Iterable[Observer] = (),
        resume: bool = False,
        patience: int | None = None,
        keep_best: bool | str = False,
        tensorboard: bool = False,
        settings: Mapping[str, Any] | None = None,
        tune: bool = True,
    ) -> list[Epoch]:
        """Train for `epochs` or `steps` (by default one epoch), and return each epoch's figures.

        `view` opens the live viewer. `record` names a GIF or WebP file to film the run in. `resume` goes on
        from the checkpoint in `out`, if there is one, whose `settings` must be the same. `wrap_around` fills
        an epoch's last step with its first samples. `keep_best` may name a metric, as in "min:error".
        """
        with ranks.together(), ExitStack() as claims:
            observers = list(observers)
            if not all(isinstance(it, Observer) for it in observers):
                raise Error("observers must list instances of subclasses of gpuconv.training.Observer")
            run = Run(
                self, data, validation, batch_size, epochs, steps, shuffle, patience, keep_best, wrap_around
            )
            if not resume:
                check_class_names(self.model)
            record_training(self.model, run.batches.examples.inputs, data)
            own = watchers(
                run, claims, self._visits, out, resume, settings, view, record, tensorboard, progress
            )
            watching = [*observers, *own, *[AutoTuner()] * tune] if self.part.rank == 0 else []
            return run.train(watching)

    def step(self, x: Inputs, y: Inputs) -> Metrics:
        """Queue one update on this batch, or a part of one. Nothing is read back until the metrics are."""
        with ranks.together():
            metrics = self._learn_from(x, y)
        # A pause in the viewer must not hold the device from other threads.
        with ranks.together():
            if self._watcher is not None:
                self._watcher.saw(metrics)
        return metrics

    @uninterrupted()
    def _learn_from(self, x: Inputs, y: Inputs) -> Metrics:
        with self.device.lock:
            examples = as_examples(x, y)
            capacity = self.capacity_for(examples)
            batch = Batch.whole(examples, range(examples.length), capacity, self.part)
            self.compiled_for("step", batch).objective.check(examples)
            ranks.agree_on_batch(batch.digest)
            check_health(self, batch)
            record_training(self.model, examples.inputs)
            if self.batches == 0:
                check_class_names(self.model)
                follow_rank_zero(self)
            return self.advance(batch)

    def view(
        self,
        x: Inputs,
        y: Inputs,
        out: str | os.PathLike[str] | None = None,
        record: str | os.PathLike[str] | None = None,
    ) -> "Watcher":
        """Show these samples in the live viewer, which follows `step` from now on.

        Later calls change nothing, so the call may stand inside the loop.
        """
        if self._watcher is None:
            from gpuconv.viewer import Watcher

            watcher = Watcher(record=record, out=out) if self.part.rank == 0 else Watcher(window=False)
            examples = as_examples(x, y)
            shapes = self.compiled("evaluate", examples.spec, examples.length).objective.input_shapes
            self.model.input_shapes = self.model.input_shapes or shapes
            record_scale(self.model, examples.inputs)
            watcher.open(self, centred(examples, shapes[0]))
            self._watcher = watcher
        return self._watcher

    @uninterrupted()
    def gradients(self, x: Inputs, y: Inputs) -> dict[str, Array]:
        """This batch's gradients before any clipping, by `state_dict` name. No state changes."""
        examples = as_examples(x, y).each(lambda array: array[:])
        compiled = self.compiled("gradients", examples.spec, examples.length)
        compiled.objective.check(examples)
        self.log.flush()
        self.compile(compiled)
        found = compiled.read_gradients(examples, Step(examples.length, self.batches, self.seed))
        trained = ((name, x) for name, x in self.model.named_parameters() if x.trainable)
        return {name: found[x] if x in found else np.zeros(x.shape, np.float32) for name, x in trained}

    @uninterrupted()
    def evaluate(self, x: Inputs | Data, y: Inputs | None = None, batch_size: int = 128) -> Score:
        """The mean loss and metrics in evaluation mode. Without `y`, `x` is data as for `fit`."""
        batches = batches_of(x if y is None else (x, y), self.model.input_count(), batch_size)
        return Evaluation(self, batches, Part()).score()
