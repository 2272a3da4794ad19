"""The mean loss and accuracy over a set of batches, in evaluation mode."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from gpuconv.arguments import blame
from gpuconv.compiler import Step
from gpuconv.errors import Error
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.graph import ceil_div
from gpuconv.nn.samples import forms_of
from gpuconv.training import ranks
from gpuconv.training.batches import Batch, Batches, Part
from gpuconv.training.metrics import Metrics, Score, average
from gpuconv.training.objective import Objective

if TYPE_CHECKING:
    from gpuconv.training.trainer import Trainer


def checked_objective(trainer: "Trainer", batches: Batches, part: Part, training: bool) -> Objective:
    """The objective for these batches, once all that is known of them has passed its checks."""
    forms, capacity = forms_of(batches.examples), ceil_div(batches.batch_size, part.ranks)
    objective = trainer.program("step" if training else "evaluate", forms, capacity).objective
    objective.check(batches.examples)
    return objective


def check_streamed(objective: Objective, batch: Batch, index: int) -> None:
    with blame(f"batch {index}"):
        objective.check([*batch.examples[:-1], batch.targets])


class Evaluation:
    def __init__(self, trainer: "Trainer", batches: Batches, part: Part) -> None:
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
        loss, accuracy = average(counted) if counted else (0.0, 0.0)
        samples = sum(it.samples for it in counted)
        results[0].pool(ranks.gather("validate", samples, loss, accuracy or 0.0))
        return average(results[:1])

    def _run(self, between_batches: Callable[[], None]) -> list[Metrics]:
        results, divisors, last_program = [], {}, None
        with closing(self.batches.epoch(1, self._part)) as batches:
            for index, batch in enumerate(batches):
                between_batches()
                program = self.trainer.program_for("evaluate", batch)
                if self.batches.is_stream:
                    if self._part.ranks > 1:
                        ranks.agree_on_batch(batch.digest)
                    check_streamed(program.objective, batch, index)
                    divisors = program.objective.divisors(batch.targets)
                elif program is not last_program:
                    # Weighing by all labels makes the loss the same at any batch size.
                    divisors, last_program = program.objective.divisors(self.batches.examples[-1]), program
                self.trainer.compile(program)
                moment = f"in batch {index} of the evaluation after step {self.trainer.steps}"
                results.append(
                    program.queue(batch.examples, Step(len(batch.examples[0]), index), divisors, moment)
                )
                results[-1].samples = batch.samples
        return results
