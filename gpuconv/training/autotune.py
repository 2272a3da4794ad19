"""A long run spends a little of its time finding the fastest tiles. Its bits do not change."""

import time

from gpuconv.errors import DeviceError, Error
from gpuconv.text import warn
from gpuconv.training.loop import Observer, Run
from gpuconv.training.metrics import Score
from gpuconv.tuning import tune_tiles

# Of the run's expected time. The rest of 5% is left for compiling the winners into the plan.
_SHARE = 0.035
_SHORTEST_SECONDS = 10
_LONGEST_SECONDS = 300


class AutoTuner(Observer):
    def __init__(self) -> None:
        self._marks: list[tuple[float, int]] = []

    def reported(self, run: Run, score: Score) -> None:
        # The first report includes compiling, so the pace is taken from the next two.
        if len(self._marks) == 3 or run.total_steps is None:
            return
        self._marks.append((run.clock(), run.steps_done))
        (began, first), (now, done) = self._marks[0], self._marks[-1]
        if len(self._marks) == 3 and done > first:
            budget = _SHARE * (run.total_steps - done) * (now - began) / (done - first)
            if budget >= _SHORTEST_SECONDS:
                self._tune(run, min(budget, _LONGEST_SECONDS))

    def _tune(self, run: Run, seconds: float) -> None:
        trainer, began = run.trainer, time.monotonic()
        plan = trainer.compiled("step", run.objective.spec, run.objective.batch).plan
        try:
            for finding in tune_tiles(plan, began + seconds):
                if finding.after != finding.before:
                    trainer.forget_plans()
                if run.signals.received:
                    break
        except DeviceError:
            raise
        except Error as error:
            warn(f"training goes on untuned: {error}")
        run.paused_seconds += time.monotonic() - began
