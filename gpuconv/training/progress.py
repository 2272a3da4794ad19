"""The progress bar, and a line for each epoch, on standard error."""

from collections.abc import Mapping

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from gpuconv.graph import ceil_div
from gpuconv.training.history import Epoch
from gpuconv.training.loop import Observer, Run
from gpuconv.training.metrics import Score


def _figures(loss: float, metrics: Mapping[str, float]) -> str:
    named = (f"{name} {value:{'.1%' if name == 'accuracy' else '.4g'}}" for name, value in metrics.items())
    return "  ".join([f"loss {loss:.4f}", *named])


class ProgressBar(Observer):
    def started(self, run: Run) -> None:
        console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._bar = Progress(
            TextColumn("epoch {task.fields[epoch]}"),
            BarColumn(bar_width=None),
            TextColumn("{task.description}", markup=False),
            TimeRemainingColumn(compact=True),
            TextColumn("left"),
            console=console,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            speed_estimate_period=120,
            disable=not console.is_terminal,
        )
        epochs = (
            ceil_div(run.length, run.steps_per_epoch)
            if run.length and run.steps_per_epoch
            else run.most_epochs
        )
        self._out_of = "" if epochs is None else f"/{run.first_epoch + epochs}"
        self._earlier_steps = run.trainer.steps - run.first_step
        self._task = self._bar.add_task(
            "compiling", total=run.length, completed=self._earlier_steps, epoch=self._epoch_label(run)
        )
        self._mark = run.clock(), 0
        self._bar.start()

    def _epoch_label(self, run: Run) -> str:
        return f"{len(run.trainer.history) + 1}{self._out_of}"

    def reported(self, run: Run, score: Score) -> None:
        (then, samples), self._mark = self._mark, (run.clock(), run.samples_done)
        speed = (run.samples_done - samples) / (self._mark[0] - then)
        self._bar.update(
            self._task,
            completed=self._earlier_steps + run.steps_done,
            description=f"{_figures(score.loss, score.metrics)}  {speed:,.0f} images/s",
            epoch=self._epoch_label(run),
            refresh=True,
        )

    def finished_epoch(self, run: Run, epoch: Epoch) -> None:
        parts = [f"epoch {epoch.epoch}{self._out_of}", _figures(epoch.loss, epoch.metrics)]
        if epoch.validation_loss is not None:
            parts.append(f"validation {_figures(epoch.validation_loss, epoch.validation_metrics)}")
        self._bar.console.print(
            " | ".join([*parts, f"{epoch.images_per_second:,.0f} images/s"]), soft_wrap=True
        )
        self._mark = run.clock(), run.samples_done

    def closed(self, run: Run) -> None:
        if not self._bar.disable:
            self._bar.stop()
        if run.is_complete and run.has_lost_patience:
            self._bar.console.print(
                f"stopped early: no epoch was better than epoch {run.criterion.best_of(run.epochs).epoch}"
            )
        if run.is_complete and run.keep_best:
            self._bar.console.print(f"kept the weights of epoch {run.kept_epoch.epoch}")
