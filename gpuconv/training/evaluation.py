"""The mean loss and metrics over a set of batches, in evaluation mode."""

from collections.abc import Callable
from contextlib import closing

from gpuconv.arguments import blame
from gpuconv.compiler import Step
from gpuconv.errors import Error
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.graph import ceil_div
from gpuconv.training import ranks
from gpuconv.training.batches import Batch, Batches, Part
from gpuconv.training.metrics import Metrics, Score, average
from gpuconv.training.objective import Objective
from gpuconv.training.stepper import Stepper


def checked_objective(trainer: Stepper, batches: Batches, part: Part, training: bool) -> Objective:
    """The objective for these batches, once all that is known of them has passed its checks."""
    spec, capacity = batches.examples.spec, ceil_div(batches.batch_size, part.ranks)
    objective = trainer.compiled("step" if training else "evaluate", spec, capacity).objective
    objective.check(batches.examples)
    return objective


def check_streamed(objective: Objective, batch: Batch, index: int) -> None:
    with blame(f"batch {index}"):
        objective.check(batch.examples._replace(targets=batch.targets))


class Evaluation:
    def __init__(self, trainer: Stepper, batches: Batches, part: Part) -> None:
        self.trainer, self.batches, self._part = trainer, batches, part
        self.input_shapes = checked_objective(trainer, batches, part, training=False).input_shapes

    @uninterrupted()
    def score(self, between_batches: Callable[[], None] = lambda: None) -> Score:
        self.trainer.log.flush()
        with self.trainer.evaluating:
            results = self._run(between_batches)
            if not results:
                raise Error("there are no batches to evaluate. A generator can be used only once.")
            results[-1].wait()
        counted = [it for it in results if it.samples]
        if self._part.ranks == 1:
            return average(counted)
        own, samples = average(counted) if counted else None, sum(metrics.samples for metrics in counted)
        figures = [own.loss, *own.metrics.values()] if own else [0.0] * (1 + len(results[0].names))
        results[0].pool(ranks.gather("validate", samples, *figures))
        return average(results[:1])

    def _run(self, between_batches: Callable[[], None]) -> list[Metrics]:
        results, target_means, last_compiled = [], {}, None
        with closing(self.batches.epoch(1, self._part)) as batches:
            for index, batch in enumerate(batches):
                between_batches()
                compiled = self.trainer.compiled_for("evaluate", batch)
                if self.batches.is_read_late:
                    if self._part.ranks > 1 and self.batches.is_stream:
                        ranks.agree_on_batch(batch.digest)
                    check_streamed(compiled.objective, batch, index)
                    target_means = compiled.objective.target_means(batch.targets)
                elif compiled is not last_compiled:
                    # Weighing by all labels makes the loss the same at any batch size.
                    target_means, last_compiled = (
                        compiled.objective.target_means(self.batches.examples.targets),
                        compiled,
                    )
                self.trainer.compile(compiled)
                moment = f"in batch {index} of the evaluation after step {self.trainer.steps}"
                results.append(
                    compiled.queue(batch.examples, Step(batch.examples.length, index), target_means, moment)
                )
                results[-1].samples = batch.samples
        return results
