"""The Trainer: compiles a model, a loss and an optimiser into plans, and runs them."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.arguments import number
from gpuconv.augment import Augmentation
from gpuconv.compiler import Step
from gpuconv.compiler.algorithms import Algorithm
from gpuconv.data.provenance import record_scale, record_training
from gpuconv.errors import Error
from gpuconv.gpu import Device, DeviceChoice
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.graph import Array
from gpuconv.images.class_names import check_class_names
from gpuconv.nn import Module, Parameter, cross_entropy
from gpuconv.nn.samples import Form, forms_of
from gpuconv.optim import Optimizer
from gpuconv.seeding import generator
from gpuconv.text import warn
from gpuconv.training import ranks
from gpuconv.training.autotune import AutoTuner
from gpuconv.training.batches import Batch, Data, Part, batches_of
from gpuconv.training.evaluation import Evaluation
from gpuconv.training.examples import Inputs, as_examples, centred
from gpuconv.training.fitting import watchers
from gpuconv.training.health import check_health
from gpuconv.training.loop import Run
from gpuconv.training.metrics import Log, Metrics, Score
from gpuconv.training.objective import Loss
from gpuconv.training.observer import Epoch, Observer
from gpuconv.training.program import Program, Purpose
from gpuconv.training.programs import Programs
from gpuconv.training.scaling import LossScale
from gpuconv.training.snapshot import follow_rank_zero
from gpuconv.training.updating import DeferredUpdate, Updater

if TYPE_CHECKING:
    from gpuconv.training.visits import Visit
    from gpuconv.viewer import Watcher


class Trainer:
    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        loss: Loss = cross_entropy,
        device: DeviceChoice = None,
        *,
        augment: Sequence[Augmentation] = (),
        clip_norm: float | None = None,
        accumulate: int = 1,
        mixed_precision: bool = False,
    ) -> None:
        """`clip_norm` caps the joint L2 norm of all gradients. `accumulate` batches make one step."""
        if not isinstance(model, Module) or not isinstance(optimizer, Optimizer) or not callable(loss):
            raise Error(
                "Trainer takes a model, an optimiser and a loss, as in Trainer(model, optim.SGD(lr=0.1))"
            )
        if not isinstance(augment, Sequence) or not all(isinstance(it, Augmentation) for it in augment):
            raise Error("augment must list augmentations, as in [augment.Crop(padding=4), augment.Flip()]")
        self.model = model
        self.optimizer = optimizer
        self.loss = loss
        self.augment = tuple(augment)
        self.clip_norm = clip_norm
        self.accumulate = accumulate
        self.loss_scale = LossScale() if mixed_precision else None
        self.algorithms: dict[str, Algorithm] = {}
        """How each convolution has been computed, which decides its rounding."""
        self.updater = Updater()
        self.updater.key(self)
        self.device: Device = ranks.own_device(device, mixed_precision)
        self.part = Part(ranks.rank(), ranks.count())
        self.seed = int(generator().integers(1 << 32))
        """Decides the order of the samples, the augmentations and the dropout masks."""
        self.steps = 0
        """Counts updates of the weights."""
        self.batches = 0
        self.history: list[Epoch] = []
        self.rate_changes: list[tuple[int, float]] = []
        """Each step at which `scale_rate` was called, and the factor in force from there on."""
        self.log = Log(self.device, self._rewind)
        self.folders: dict[Path, Visit] = {}
        """The run folders that this trainer has written, and so may write again."""
        self.evaluating = threading.RLock()
        """Held for a whole evaluation, whose batches share their program's log."""
        self.pending: list[int] = []
        """The size of each batch whose gradients await an update."""
        self._update: DeferredUpdate | None = None
        self._programs = Programs()
        self._watcher: Watcher | None = None
        self.memory_bytes = 0
        """The device memory of the last step's plan: activations, gradients, weights and moments."""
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
        keep_best: bool = False,
        tensorboard: bool = False,
        settings: Mapping[str, Any] | None = None,
        tune: bool = True,
    ) -> list[Epoch]:
        """Train for `epochs` or `steps` (by default one epoch), and return each epoch's figures.

        `view` opens the live viewer. `record` names a GIF or WebP file to film the run in. `resume` goes on
        from the checkpoint in `out`, if there is one, whose `settings` must be the same. `wrap_around` fills
        an epoch's last step with its first samples.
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
            record_training(self.model, run.batches.examples, data)
            own = watchers(run, claims, out, resume, settings, view, record, tensorboard, progress)
            watching = [*observers, *own, *[AutoTuner()] * tune] if self.part.rank == 0 else []
            return run.train(watching)

    def step(self, x: Inputs, y: ArrayLike) -> Metrics:
        """Queue one update on this batch, or a part of one. Nothing is read back until the metrics are."""
        with ranks.together():
            metrics = self._learn_from(x, y)
        # A pause in the viewer must not hold the device from other threads.
        with ranks.together():
            if self._watcher is not None:
                self._watcher.saw(metrics)
        return metrics

    @uninterrupted()
    def _learn_from(self, x: Inputs, y: ArrayLike) -> Metrics:
        with self.device.lock:
            examples = as_examples(x, y)
            capacity = self._programs.capacity_for(examples)
            batch = Batch.whole(examples, range(len(examples[0])), capacity, self.part)
            self.program_for("step", batch).objective.check(examples)
            ranks.agree_on_batch(batch.digest)
            check_health(self, batch)
            record_training(self.model, examples)
            if self.batches == 0:
                check_class_names(self.model)
                follow_rank_zero(self)
            return self.advance(batch)

    def view(
        self,
        x: Inputs,
        y: ArrayLike,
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
            shapes = self.program("evaluate", forms_of(examples), 1).objective.input_shapes
            self.model.input_shapes = self.model.input_shapes or shapes
            record_scale(self.model, examples)
            watcher.open(self, centred(examples, shapes[0]))
            self._watcher = watcher
        return self._watcher

    @property
    def rate_factor(self) -> float:
        """What the optimiser's learning rate is multiplied by."""
        return self.rate_changes[-1][1] if self.rate_changes else 1.0

    def rate(self, step: int) -> float:
        """The learning rate of a step, past or future: the optimiser's, with any change made by hand."""
        factor = next((factor for since, factor in reversed(self.rate_changes) if since <= step), 1.0)
        return factor * self.optimizer.rate(step)

    def scale_rate(self, factor: float) -> None:
        """Multiply the learning rate from the next step on. A schedule keeps its shape."""
        before, factor = self.rate(self.steps), number("factor", factor, least=0)
        number("the new learning rate", before * factor)
        self.rate_changes.append((self.steps, self.rate_factor * factor))
        warn(
            f"learning rate changed from {before:.4g} to {self.rate(self.steps):.4g} after step {self.steps}"
        )

    @uninterrupted()
    def gradients(self, x: Inputs, y: ArrayLike) -> dict[str, Array]:
        """This batch's gradients before any clipping, by `state_dict` name. No state changes."""
        examples = [array[:] for array in as_examples(x, y)]
        program = self.program("gradients", forms_of(examples), len(examples[0]))
        program.objective.check(examples)
        self.log.flush()
        self.compile(program)
        found = program.read_gradients(examples, Step(len(examples[0]), self.batches, self.seed))
        trained = ((name, it) for name, it in self.model.named_parameters() if it.trainable)
        return {
            name: found[it] if it in found else np.zeros(it.public_shape, np.float32) for name, it in trained
        }

    @uninterrupted()
    def evaluate(self, x: Inputs | Data, y: ArrayLike | None = None, batch_size: int = 128) -> Score:
        """The mean loss and accuracy in evaluation mode. Without `y`, `x` is data as for `fit`."""
        return Evaluation(self, batches_of(x if y is None else (x, y), batch_size), Part()).score()

    def parameter_names(self) -> dict[Parameter, str]:
        """A parameter that layers share goes by its first name."""
        names: dict[Parameter, str] = {}
        for name, parameter in self.model.named_parameters():
            names.setdefault(parameter, name)
        return names

    def program(self, purpose: Purpose, forms: Sequence[Form], batch: int) -> Program:
        with self.device.lock:
            return self._programs.get(self, purpose, forms, batch)

    @uninterrupted()
    def compile(self, program: Program) -> None:
        """Build its plans if that has not been done. An error for lack of memory names a batch that fits."""
        with self.device.lock:
            self._programs.compile(self, program)

    def forget_plans(self) -> None:
        """Compile afresh at the next step."""
        self.log.flush()
        self._programs.entries.clear()

    def program_for(self, purpose: Purpose, batch: Batch) -> Program:
        return self.program(purpose, forms_of(batch.examples), batch.capacity)

    def queue(self, batch: Batch, moment: str, learns: bool = True) -> Metrics:
        """Run the step's plan on a batch that has been checked, without counting it."""
        program = self.program_for("step", batch)
        self.compile(program)
        self.memory_bytes, self._update = program.memory_bytes, program.deferred
        earlier = sum(self.pending)
        total = earlier + len(batch.targets)
        samples = len(batch.examples[0])
        # A schedule may end with the run, so it is asked only about steps that are taken.
        step = self._step(samples) if learns else Step(samples, self.batches, self.seed, updates=self.steps)
        step = step._replace(
            first_sample=batch.first_sample, kept=earlier / total, share=batch.samples / total
        )
        return program.queue(batch.examples, step, program.objective.divisors(batch.targets), moment)

    def advance(self, batch: Batch) -> Metrics:
        """Learn from a batch that has been checked, and update the weights if it is the last of a step."""
        with self.device.lock:
            metrics = self.queue(batch, f"at step {self.steps + 1}")
            self.batches += 1
            self.pending.append(len(batch.targets))
        if self.part.ranks > 1:
            metrics.pool(ranks.gather("take a step", batch.samples, *metrics.wait()))
        if len(self.pending) >= self.accumulate:
            self.finish_step()
        return metrics

    @uninterrupted()
    def finish_step(self) -> None:
        """Update the weights with the batches so far, even if they are fewer than `accumulate`."""
        if not self.pending:
            return
        if deferred := self._update:
            step = self._step(0)
            # Only rank 0 hears of changes that are made in the viewer.
            deferred.run(step._replace(rate=ranks.gather("update the weights", step.rate)[0, 0]))
        self.pending.clear()
        self.steps += 1

    def _step(self, samples: int) -> Step:
        momentum = self.optimizer.momentum_at(self.steps)
        return Step(samples, self.batches, self.seed, self.rate(self.steps), self.steps, momentum)

    def _rewind(self, steps: int) -> None:
        """After a divergence, forget the steps that changed nothing."""
        self.steps = steps
        self.pending.clear()
        if self.loss_scale is not None:
            self.loss_scale.reset()
