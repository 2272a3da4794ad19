"""The epoch loop of `Trainer.fit`."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from itertools import islice
from types import GeneratorType

from gpuconv.arguments import blame, whole
from gpuconv.errors import DivergedError, Error
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.graph import Array, ceil_div
from gpuconv.nn.samples import Samples
from gpuconv.training import ranks
from gpuconv.training.batches import Batch, Data, batches_of
from gpuconv.training.dry_run import dry_run
from gpuconv.training.evaluation import Evaluation, check_streamed, checked_objective
from gpuconv.training.examples import centred
from gpuconv.training.health import check_health
from gpuconv.training.history import Criterion, Epoch
from gpuconv.training.metrics import Metrics, Score, average
from gpuconv.training.signals import Signals
from gpuconv.training.snapshot import follow_rank_zero
from gpuconv.training.stepper import Stepper
from gpuconv.training.vitals import Accuracies

# Reading the metrics drains the queue, so it is done only this often.
_REPORT_SECONDS = 0.5


@dataclass
class Tally:
    """The epoch in progress."""

    batches: int = 0
    samples: int = 0
    loss: float = 0.0
    metrics: dict[str, float] = field(default_factory=dict)
    """Like `loss`, sums over the samples."""
    seconds: float = 0.0


class Observer:
    """A callback that watches a run, such as the progress bar, the run folder or your own subclass."""

    def started(self, run: "Run") -> None: ...

    def stepped(self, run: "Run", metrics: Metrics) -> None:
        """After each step is queued, with the metrics of its last batch. Reading them would wait for it."""

    def reported(self, run: "Run", score: Score) -> None:
        """About twice a second, with the mean of the steps since the last report."""

    def suspended(self, run: "Run") -> None:
        """Training stops between two steps: for a signal or an error, or at a last step inside an epoch."""

    def finished_epoch(self, run: "Run", epoch: Epoch) -> None: ...

    def closed(self, run: "Run") -> None:
        """At the end, also after an error."""


class Run:
    """One call of `fit`."""

    def __init__(
        self,
        trainer: Stepper,
        data: Data,
        validation: Data | None,
        batch_size: int,
        epochs: int | None,
        steps: int | None,
        shuffle: bool,
        patience: int | None,
        keep_best: bool | str,
        wrap_around: bool,
    ) -> None:
        self.trainer = trainer
        self.shuffle, self.keep_best = shuffle, keep_best
        self.patience = None if patience is None else whole("patience", patience)
        self.most_steps = None if steps is None else whole("steps", steps)
        self.most_epochs = (None if steps else 1) if epochs is None else whole("epochs", epochs)
        if validation is None and (keep_best or patience):
            raise Error(
                "patience and keep_best judge epochs by their validation figures. Pass validation=(x, y)."
            )
        if (self.most_epochs or 1) > 1 and any(isinstance(it, GeneratorType) for it in (data, validation)):
            raise Error("a generator gives its batches only once. Pass a list, or an object with __iter__.")

        inputs = trainer.model.input_count()
        with blame("data"):
            self.batches = batches_of(data, inputs, batch_size, trainer.accumulate if wrap_around else None)
        self.batch_size = self.batches.batch_size
        self.objective = checked_objective(trainer, self.batches, trainer.part, training=True)
        self.criterion = Criterion.of(keep_best, [*self.objective.metrics])
        self.examples = centred(self.batches.examples, self.objective.input_shapes[0])
        """Like `validation`, in the shape that the model takes. Of an iterable, its first batch."""
        self.evaluation, self.validation = None, None
        if validation is not None:
            with blame("validation"):
                self.evaluation = Evaluation(
                    trainer, batches_of(validation, inputs, self.batch_size), trainer.part
                )
            self.validation = centred(self.evaluation.batches.examples, self.evaluation.input_shapes[0])
        length = self.batches.length
        self.steps_per_epoch = None if length is None else ceil_div(length, trainer.accumulate)

        trainer.finish_step()
        self.first_step, self.first_epoch = trainer.steps, len(trainer.history)
        """The trainer's counts when the run began, which for a resumed run was in an earlier call."""
        self.tally = Tally()
        self.best_weights: dict[str, Array] = {}
        self.earlier_best: Epoch | None = None
        """Of an earlier call into the same folder. `best_weights` are its own until it is beaten."""
        self.total_steps: int | None = None
        """The steps that this call takes, if that is known."""
        self.steps_done = 0
        self.samples_done = 0
        self.paused_seconds = 0.0
        self.accuracies = Accuracies(is_watched="accuracy" not in trainer.metrics)
        self.signals = Signals()
        self.holds_signals = False
        self.is_complete = False
        self._observers: Sequence[Observer] = ()
        self._unread: list[tuple[Metrics, Sequence[Samples]]] = []
        """With the batch's targets."""
        self._trial_batch: Batch | None = None
        """The latest of the largest batches, on which the weights are tried."""
        self._is_tried = True
        self._read_at = 0.0
        self._is_between_steps = False

    @property
    def epochs(self) -> list[Epoch]:
        return self.trainer.history[self.first_epoch :]

    @property
    def kept_epoch(self) -> Epoch:
        """The one whose weights the run would end with, once it has an epoch."""
        earlier = [self.earlier_best] if self.earlier_best else []
        return self.criterion.best_of([*earlier, *self.epochs]) if self.keep_best else self.epochs[-1]

    @property
    def length(self) -> int | None:
        """The steps of the whole run, if that is known."""
        if self.steps_per_epoch is None:
            return self.most_steps if self.most_epochs is None else None
        return run_length(self.steps_per_epoch, self.most_epochs, self.most_steps)

    @property
    def has_lost_patience(self) -> bool:
        return self.patience is not None and self.criterion.epochs_since_best(self.epochs) >= self.patience

    def count_on(self, epoch: Epoch) -> None:
        """Take an earlier epoch on this data for what the network can do, so that a collapse shows."""
        self.accuracies.reach(epoch.accuracy, self.batch_size * (self.batches.length or 1))

    def clock(self) -> float:
        """Seconds, on a clock that stands still while an observer holds the run paused."""
        return time.perf_counter() - self.paused_seconds

    def train(self, observers: Sequence[Observer]) -> list[Epoch]:
        trainer, self._observers = self.trainer, observers
        if self.length is not None:
            self.total_steps = self.length - (trainer.steps - self.first_step)
        follow_rank_zero(trainer)
        for epoch in self.epochs:
            self.count_on(epoch)
        with ExitStack() as ending:
            # Signals are let go last, once the observers have closed their files.
            holding = ending.enter_context(ExitStack())
            # An observer may keep the run, and a cycle would keep the trainer's memory.
            ending.callback(setattr, self, "_observers", ())
            for observer in observers:
                observer.started(self)
                ending.callback(observer.closed, self)
            if not self._is_over():
                # Compiling is not part of the epoch's speed, and Ctrl-C need not wait for it.
                trainer.compile(trainer.compiled("step", self.objective.spec, self.objective.batch))
            if self.holds_signals:
                holding.enter_context(self.signals.held())
            try:
                self._train_epochs()
                self.try_weights(evaluates=False)
            except DivergedError:
                self._take_best_weights()
                raise
            self._take_best_weights()
            self.is_complete = True
        # Success is reported only once rank 0 has written its files.
        ranks.gather("end the run")
        return self.epochs

    @uninterrupted()
    def report(self) -> None:
        """Wait for the queued steps, and count them in."""
        if not self._unread:
            return
        score, tally, now = average([metrics for metrics, _ in self._unread]), self.tally, self.clock()
        is_shuffled, fall = self.shuffle and not self.batches.is_stream, None
        # One batch at a time, so that the sums do not depend on when the reports fall.
        for metrics, targets in self._unread:
            loss, *figures = metrics.wait()
            tally.samples += metrics.samples
            tally.loss += metrics.samples * loss
            for name, figure in zip(metrics.names, figures, strict=True):
                tally.metrics[name] = tally.metrics.get(name, 0.0) + metrics.samples * figure
            fall = self.accuracies.note(metrics.accuracy, targets, is_shuffled)
        tally.seconds += now - self._read_at
        self._unread, self._read_at = [], now
        for observer in self._observers:
            observer.reported(self, score)
        if self._trial_batch is not None:
            check_health(self.trainer, self._trial_batch, fall=fall)

    def try_weights(self, evaluates: bool = True) -> None:
        """Raise if the weights, as the last step left them, are not fit to replace a checkpoint."""
        if self._trial_batch is not None and not self._is_tried:
            dry_run(self.trainer, self._trial_batch, self.accuracies, evaluates)
            self._is_tried = True

    def _take_best_weights(self) -> None:
        if self.best_weights:
            self.trainer.model.load_state_dict(self.best_weights)

    def _train_epochs(self) -> None:
        try:
            while self.tally.batches or not self._is_over():
                is_whole = self._train_batches()
                if not is_whole:
                    self._suspend()
                self._close_epoch(is_whole)
                self._heed_signals()
                if not is_whole:
                    return
        except KeyboardInterrupt:
            if self._is_between_steps:
                self._suspend()
            raise
        except DivergedError:
            raise
        except Exception:
            # What stopped the run matters more than a checkpoint that fails for the same reason.
            if self._is_between_steps:
                with suppress(Error):
                    self._suspend()
            raise

    def _is_over(self) -> bool:
        return self._steps_left() == 0 or len(self.epochs) == self.most_epochs or self.has_lost_patience

    def _steps_left(self) -> int | None:
        return None if self.most_steps is None else self.most_steps - (self.trainer.steps - self.first_step)

    def _train_batches(self) -> bool:
        """Whether the epoch ran to its end, and not just to the run's last step."""
        trainer, tally, left = self.trainer, self.tally, self._steps_left()
        number, seed = len(trainer.history) + 1, trainer.seed if self.shuffle else None
        most = None if left is None else left * trainer.accumulate
        stop = None if most is None else tally.batches + most
        self._read_at = self.clock()
        fetched = self.batches.epoch(number, trainer.part, seed, tally.batches, most, trainer.accumulate)
        with closing(fetched):
            # A step begins only once all its batches are at hand, so a bad one stops the run between steps.
            while batches := list(islice(fetched, trainer.accumulate)):
                for index, batch in enumerate(batches, tally.batches):
                    self._prepare(batch, index)
                self._take_step(batches)
                self._stepped()
        if not tally.batches:
            raise Error(f"data has no batches for epoch {number}. A generator can be used only once.")
        self.report()
        return tally.batches != stop or tally.batches == self.batches.length

    def _prepare(self, batch: Batch, index: int) -> None:
        compiled = (
            self.trainer.compiled_for("step", batch)
            if self.batches.is_read_late or self.objective.is_exact
            else None
        )
        if compiled:
            check_streamed(compiled.objective, batch, index)
            self.trainer.compile(compiled)
        ranks.agree_on_batch(batch.digest)

    @uninterrupted()
    def _take_step(self, batches: Sequence[Batch]) -> None:
        self._is_between_steps = self._is_tried = False
        for batch in batches:
            metrics = self.trainer.advance(batch)
            self._unread.append((metrics, batch.targets))
            if self._trial_batch is None or batch.length >= self._trial_batch.length:
                self._trial_batch = batch
            self.tally.batches += 1
            self.samples_done += batch.length
        self.trainer.finish_step()
        self.steps_done += 1
        self._is_between_steps = True

    def _stepped(self) -> None:
        metrics, _ = self._unread[-1]
        for observer in self._observers:
            observer.stepped(self, metrics)
        if self.clock() - self._read_at > _REPORT_SECONDS:
            self.report()
        self._heed_signals()

    def _heed_signals(self) -> None:
        if self.holds_signals and ranks.gather("go on", self.signals.received).any():
            self.signals.received = True
            raise KeyboardInterrupt

    def _suspend(self) -> None:
        self._is_between_steps = False
        self.report()
        for observer in self._observers:
            observer.suspended(self)

    def _close_epoch(self, is_whole: bool) -> None:
        trainer, tally, began = self.trainer, self.tally, self.clock()
        # Batch norm's statistics differ from rank to rank, as does rounding on unlike GPUs.
        follow_rank_zero(trainer)
        trainer.model.check_weights()
        held_out = self.evaluation and self.evaluation.score(self._heed_signals)
        epoch = Epoch(
            len(trainer.history) + 1,
            trainer.steps,
            trainer.rate(trainer.steps - 1),
            tally.loss / tally.samples,
            {name: total / tally.samples for name, total in tally.metrics.items()},
            held_out.loss if held_out else None,
            held_out.metrics if held_out else {},
            images_per_second=tally.samples / tally.seconds,
            seconds=tally.seconds + self.clock() - began,
        )
        self._is_between_steps = False
        trainer.history.append(epoch)
        if is_whole:
            self.accuracies.reach(epoch.accuracy, tally.samples)
        if self.keep_best and self.kept_epoch is epoch:
            self.best_weights = trainer.model.state_dict()
        # An epoch that was cut short stays open in the checkpoint, for a longer run to go on with.
        if is_whole:
            self.tally, self._is_between_steps = Tally(), True
        if self._is_over():
            self.total_steps = self.steps_done
        for observer in self._observers:
            observer.finished_epoch(self, epoch)


def run_length(steps_per_epoch: int, epochs: int | None, steps: int | None) -> int:
    """The steps that a run takes: whichever limit comes first, or one epoch if there is none."""
    limits = [] if epochs is None else [whole("epochs", epochs) * steps_per_epoch]
    limits += [] if steps is None else [whole("steps", steps)]
    return min(limits, default=steps_per_epoch)
