"""Trying weights before they are saved. A step's loss vouches only for the weights that it was given."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from gpuconv.compiler import Step
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.training.batches import Batch

if TYPE_CHECKING:
    from gpuconv.training.trainer import Trainer


@uninterrupted()
def rehearse(trainer: "Trainer", batch: Batch) -> None:
    """Raise if the batch diverges, in training or in evaluation."""
    trainer.model.check_weights()
    moment = f"after step {trainer.steps}"
    _step_without_a_mark(trainer, batch, moment)
    # In training, batch norm scales exploded weights away. Its running statistics do not.
    program = trainer.program_for("evaluate", batch)
    trainer.compile(program)
    divisors = program.objective.divisors(batch.targets)
    with trainer.evaluating:
        program.queue(batch.examples, Step(len(batch.examples[0])), divisors, moment).wait()


def _step_without_a_mark(trainer: "Trainer", batch: Batch, moment: str) -> None:
    with trainer.device.lock, ExitStack() as undoing:
        # The gate holds back the optimiser and running statistics, but not max-norm or the loss scale.
        for parameter in trainer.parameter_names():
            if parameter.max_norm is not None:
                undoing.callback(parameter.write, parameter.read())
        if scale := trainer.loss_scale:
            undoing.callback(scale.write, *scale.read())
        undoing.callback(trainer.log.allow_updates, True)
        trainer.log.allow_updates(False)
        trainer.queue(batch, moment, learns=False).wait()
