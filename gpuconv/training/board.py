"""A run's figures as TensorBoard events."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from gpuconv.errors import Error
from gpuconv.training.history import Epoch
from gpuconv.training.loop import Observer, Run
from gpuconv.training.metrics import Score


class TensorBoard(Observer):
    def __init__(self, folder: Path) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ModuleNotFoundError as error:
            raise Error(
                f'tensorboard needs {error.name}. Install it with: pip install "gpuconv[tensorboard]"'
            ) from error
        self._open = SummaryWriter
        # An absolute path is never taken for the address of a cloud bucket.
        self._folder = folder.resolve() / "tensorboard"

    def started(self, run: Run) -> None:
        # Purging hides what a killed run logged after its last checkpoint.
        self._writer = self._open(
            str(self._folder), purge_step=run.trainer.steps + 1, filename_suffix=f".{secrets.token_hex(4)}"
        )

    def reported(self, run: Run, score: Score) -> None:
        rate = run.trainer.rate(run.trainer.steps - 1)
        figures = {f"{name}/batches": value for name, value in {"loss": score.loss, **score.metrics}.items()}
        self._add(run, {**figures, "learning_rate": rate})

    def finished_epoch(self, run: Run, epoch: Epoch) -> None:
        figures = {
            "loss/training": epoch.loss,
            "loss/validation": epoch.validation_loss,
            **{f"{name}/training": value for name, value in epoch.metrics.items()},
            **{f"{name}/validation": value for name, value in epoch.validation_metrics.items()},
            "images_per_second": epoch.images_per_second,
        }
        self._add(run, figures)
        self._writer.flush()

    def closed(self, run: Run) -> None:
        self._writer.close()

    def _add(self, run: Run, figures: Mapping[str, float | None]) -> None:
        for tag, value in figures.items():
            if value is not None:
                self._writer.add_scalar(tag, value, run.trainer.steps)
