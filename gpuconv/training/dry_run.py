"""Trying weights before they are saved. A step's loss vouches only for the weights that it was given."""

from contextlib import ExitStack

from gpuconv.compiler import Step
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.training.batches import Batch
from gpuconv.training.health import check_health
from gpuconv.training.metrics import Metrics
from gpuconv.training.stepper import Stepper
from gpuconv.training.vitals import Accuracies


@uninterrupted()
def dry_run(trainer: Stepper, batch: Batch, accuracies: Accuracies, evaluates: bool) -> None:
    """Raise if the batch shows a failed network, or diverges in training or, if asked, in evaluation."""
    trainer.model.check_weights()
    moment = f"after step {trainer.steps}"
    metrics = _step_without_a_mark(trainer, batch, moment)
    fall = accuracies.judge(metrics.accuracy, batch.examples.targets)
    check_health(trainer, batch, at_once=True, fall=fall)
    if not evaluates:
        return
    # In training, batch norm scales exploded weights away. Its running statistics do not.
    compiled = trainer.compiled_for("evaluate", batch)
    trainer.compile(compiled)
    target_means = compiled.objective.target_means(batch.targets)
    with trainer.evaluating:
        compiled.queue(batch.examples, Step(batch.examples.length), target_means, moment).wait()


def _step_without_a_mark(trainer: Stepper, batch: Batch, moment: str) -> Metrics:
    with trainer.device.lock, ExitStack() as undoing:
        # The gate holds back the optimiser and running statistics, but not max-norm or the loss scale.
        for parameter in trainer.model.parameters():
            if parameter.max_norm is not None:
                undoing.callback(parameter.write, parameter.read())
        if scale := trainer.loss_scale:
            undoing.callback(scale.write, *scale.read())
        undoing.callback(trainer.log.allow_updates, True)
        trainer.log.allow_updates(False)
        metrics = trainer.queue(batch, moment, learns=False)
        metrics.wait()
    return metrics
