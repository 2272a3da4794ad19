"""Trying weights before they are saved. A step's loss vouches only for the weights that it was given."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from gpuconv.compiler import Step
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.training.batches import Batch
from gpuconv.training.health import check_health
from gpuconv.training.metrics import Metrics
from gpuconv.training.vitals import Accuracies

if TYPE_CHECKING:
    from gpuconv.training.trainer import Trainer


@uninterrupted()
def rehearse(trainer: "Trainer", batch: Batch, accuracies: Accuracies, evaluates: bool) -> None:
    """Raise if the batch shows a failed network, or diverges in training or, if asked, in evaluation."""
    trainer.model.check_weights()
    moment = f"after step {trainer.steps}"
    metrics = _step_without_a_mark(trainer, batch, moment)
    fall = accuracies.judge(metrics.wait()[1], batch.examples[-1]) if metrics.has_accuracy else None
    check_health(trainer, batch, at_once=True, fall=fall)
    if not evaluates:
        return
    # In training, batch norm scales exploded weights away. Its running statistics do not.
    program = trainer.program_for("evaluate", batch)
    trainer.compile(program)
    divisors = program.objective.divisors(batch.targets)
    with trainer.evaluating:
        program.queue(batch.examples, Step(len(batch.examples[0])), divisors, moment).wait()


def _step_without_a_mark(trainer: "Trainer", batch: Batch, moment: str) -> Metrics:
    with trainer.device.lock, ExitStack() as undoing:
        # The gate holds back the optimiser and running statistics, but not max-norm or the loss scale.
        for parameter in trainer.parameter_names():
            if parameter.max_norm is not None:
                undoing.callback(parameter.write, parameter.read())
        if scale := trainer.loss_scale:
            undoing.callback(scale.write, *scale.read())
        undoing.callback(trainer.log.allow_updates, True)
        trainer.log.allow_updates(False)
        metrics = trainer.queue(batch, moment, learns=False)
        metrics.wait()
    return metrics
