"""A model file that also holds all that its run needs to go on with the same bits."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import ConfigDict, JsonValue, ValidationError

from gpuconv.arguments import LARGEST_FLOAT, first_fault
from gpuconv.errors import Error
from gpuconv.files import migration, native
from gpuconv.files.description import Record
from gpuconv.graph import Array
from gpuconv.lookalikes import check_contents
from gpuconv.nn import Module
from gpuconv.training.curves import Curves
from gpuconv.training.history import Epoch
from gpuconv.training.loop import Run, Tally
from gpuconv.training.settings import Settings, differences, schedule_samples
from gpuconv.training.snapshot import Counters, moments_of, restore
from gpuconv.training.visits import shapes_of

_BEST = "best/"
_MOST_COUNT = 1 << 53
# Shaders count in 32 bits, and the run has yet to go on.
_MOST_STEPS = 1 << 31


class Position(Record):
    # A metric may be NaN or infinite.
    model_config = ConfigDict(ser_json_inf_nan="strings")

    settings: Settings
    schedule: Settings
    counters: Counters
    first_step: int
    first_epoch: int
    tally: Tally
    curves: Curves
    earlier_best: Epoch | None = None


class Checkpoint(NamedTuple):
    position: Position
    weights: dict[str, Array]
    moments: dict[str, Array]
    best_weights: dict[str, Array]
    old_model: Module | None
    """Of format version 1, whose settings say too little to tell whether it is the run's."""

    def differences(self, settings: Settings, model: Module) -> str:
        theirs = self.position.settings
        return differences(
            *migration.comparable(theirs, settings, self.old_model, model)
            if self.old_model
            else (theirs, settings)
        )


def write(path: Path, run: Run, settings: Settings, curves: Curves) -> None:
    trainer = run.trainer
    position = Position(
        settings=settings,
        schedule=schedule_samples(run, trainer.steps),
        counters=Counters.of(trainer),
        first_step=run.first_step,
        first_epoch=run.first_epoch,
        tally=run.tally,
        curves=curves,
        earlier_best=run.earlier_best,
    )
    arrays = moments_of(trainer) | {_BEST + name: array for name, array in run.best_weights.items()}
    native.write(trainer.model, path, json.loads(position.model_dump_json()), arrays)


def read(path: Path) -> Checkpoint:
    check_contents(path, "a checkpoint")
    version, model, training, rest = native.read(path)
    weights = model.state_dict()
    if training is None:
        raise Error("it holds a model but no run, so there is nothing to resume. Train it in a new folder.")
    try:
        position = Position.model_validate_json(json.dumps(training))
    except ValidationError as error:
        raise Error(f"its record of the run is damaged: {first_fault(error)}") from None
    if fault := next(_contradictions(position), None):
        raise Error(f"its record of the run is damaged: no run has such {fault}. Copy it again.")
    best = {name.removeprefix(_BEST): rest.pop(name) for name in list(rest) if name.startswith(_BEST)}
    # They are not loaded until the run ends, which is too late to find them wrong.
    if best and shapes_of(best) != shapes_of(weights):
        raise Error("the weights of its best epoch are not its model's. Copy it again.")
    return Checkpoint(position, weights, rest, best, model if version == 1 else None)


def _contradictions(position: Position) -> Iterator[str]:
    """The parts that have the right types, but values that training never gives."""
    it, tally, curves = position.counters, position.tally, position.curves
    holds = {
        "numbers": _is_in_range(json.loads(position.model_dump_json())),
        "losses": math.isfinite(tally.loss),
        "counts of steps": max([position.first_step, *it.late_moments.values()]) <= it.steps,
        "counts of epochs": position.first_epoch <= len(it.history),
        "counters": it.seed < 1 << 32 and max(it.steps, it.batches) < _MOST_STEPS,
        "learning rates": all(0 <= factor < LARGEST_FLOAT for _, factor in it.rate_changes),
        "loss scales": all(0 <= value < LARGEST_FLOAT for value in it.loss_scale or ()),
        "sums for an epoch": tally.batches <= tally.samples and tally.seconds >= 1e-9 * bool(tally.batches),
        "curves": curves.stride > 0 and (curves.points or not (curves.seen or it.history or tally.batches)),
    }
    return (part for part, is_sound in holds.items() if not is_sound)


def _is_in_range(value: JsonValue) -> bool:
    """Every whole number is a count, and every other is a float32 or a sum of them."""
    if isinstance(value, dict | list):
        return all(map(_is_in_range, value.values() if isinstance(value, dict) else value))
    if isinstance(value, float):
        return abs(value) < LARGEST_FLOAT * _MOST_COUNT
    return not isinstance(value, int) or 0 <= value < _MOST_COUNT


def resume(run: Run, checkpoint: Checkpoint, settings: Settings) -> None:
    """Put the run where the checkpoint was written. If they do not match, nothing changes."""
    position, counters = checkpoint.position, checkpoint.position.counters
    if found := checkpoint.differences(settings, run.trainer.model) or differences(
        position.schedule, schedule_samples(run, counters.steps)
    ):
        raise Error(f"it is of another run: {found}. Resume with the same settings, or use a new folder.")
    steps = counters.steps - position.first_step
    epochs = len(counters.history) - position.first_epoch + bool(position.tally.batches)
    for unit, done, most in ("steps", steps, run.most_steps), ("epochs", epochs, run.most_epochs):
        if most is not None and done > most:
            raise Error(
                f"its run has reached {done:,} {unit}, more than the {most:,} asked for. Ask for more."
            )

    if checkpoint.old_model is not None:
        checkpoint = _adapted(checkpoint, checkpoint.old_model, run)
    restore(run.trainer, checkpoint.position.counters, checkpoint.weights, checkpoint.moments)
    run.first_step, run.first_epoch = position.first_step, position.first_epoch
    run.tally, run.best_weights = position.tally, checkpoint.best_weights
    run.earlier_best = position.earlier_best


def _adapted(checkpoint: Checkpoint, old_model: Module, run: Run) -> Checkpoint:
    model, counters = run.trainer.model, checkpoint.position.counters
    arrays = migration.RunArrays(old_model, model)
    weights = model.state_dict() | arrays.converted(checkpoint.weights)
    arrays.check_same_outputs(weights, [x[:2] for x in run.examples.inputs], run.trainer.device)
    best = checkpoint.best_weights and weights | arrays.converted(checkpoint.best_weights)
    late = {
        new: counters.late_moments[old]
        for new, (old, _) in arrays.moment_sources(counters.late_moments).items()
    }
    position = checkpoint.position.model_copy(update={"counters": replace(counters, late_moments=late)})
    return Checkpoint(position, weights, arrays.converted_moments(checkpoint.moments), best, None)
