"""The run folder. The checkpoint is always written first, and the other files follow from it."""

import csv
import io
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from gpuconv.arguments import blame
from gpuconv.atomic import replacing
from gpuconv.errors import DivergedError, Error
from gpuconv.files import native
from gpuconv.files.stand_ins import newest, publish, settle
from gpuconv.text import warn
from gpuconv.training import checkpoint
from gpuconv.training.curves import Curves
from gpuconv.training.history import COLUMNS, Epoch
from gpuconv.training.loop import Observer, Run
from gpuconv.training.metrics import Metrics, Score
from gpuconv.training.settings import Settings
from gpuconv.training.visits import Visit, epoch_to_beat, stamp_of, versions_of

FILES = MODEL, CHECKPOINT, METRICS, CURVES = (
    "model.safetensors",
    "checkpoint.safetensors",
    "metrics.csv",
    "curves.png",
)
CHECKPOINT_SECONDS = 180.0


def check_unused(folder: Path, resume: bool = False) -> None:
    """With `resume`, a run that was killed before its first checkpoint does not count."""
    taken = [name for name in FILES if os.path.lexists(folder / name)]
    if resume and taken == [METRICS] and _is_empty_table(folder / METRICS):
        return
    if taken and resume:
        raise Error(f"{folder} holds {taken[0]} but no {CHECKPOINT} to resume from. Choose another folder.")
    if taken:
        raise Error(
            f"{folder} already holds a run ({taken[0]}). Resume it, delete it, or choose another folder."
        )


class RunFolder(Observer):
    def __init__(
        self,
        path: Path,
        run: Run,
        settings: Settings,
        resume: bool,
        saved: checkpoint.Checkpoint | None,
        visits: dict[Path, Visit],
    ) -> None:
        """`visits` are the trainer's earlier ones, to any folder."""
        self.path, self._visits = path, visits
        self._settings = settings
        self._curves = Curves() if saved is None else saved.position.curves
        self._is_resumed = saved is not None
        self._saved_at = time.monotonic()
        self._kept = run.kept_epoch if run.epochs else run.earlier_best
        """The epoch whose weights the model file holds."""
        visit = visits.get(path.resolve())
        if saved is None and visit and stamp_of(path / CHECKPOINT) in {visit.stamp, None}:
            self._build_on(visit, run)
        elif saved is None:
            check_unused(path, resume)
        if resume:
            # What a killed process was in the middle of writing.
            for leftover in path.glob(f".{'[0-9a-f]' * 8}.partial"):
                leftover.unlink(missing_ok=True)

    def _build_on(self, visit: Visit, run: Run) -> None:
        self._kept = visit.epoch
        if visit.epoch is None:
            return
        if (visit.data, visit.versions) == (self._settings["the data"], versions_of(run.trainer.model)):
            run.count_on(visit.epoch)
        if run.keep_best and run.evaluation:
            found = epoch_to_beat(self.path / MODEL, visit.epoch, run.evaluation)
            run.earlier_best, run.best_weights = found or (None, {})

    def started(self, run: Run) -> None:
        # A folder that cannot be written should fail now, not after the first epoch.
        self._write_metrics(run)
        if self._is_resumed and run.epochs and not run.tally.batches:
            # The run may have been killed between the checkpoint and these.
            self._write_results(run)

    def stepped(self, run: Run, metrics: Metrics) -> None:
        if time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
            run.report()
            self._write_checkpoint(run)

    def reported(self, run: Run, score: Score) -> None:
        self._curves.add(run.trainer.steps, score, run.trainer.rate(run.trainer.steps - 1))

    def suspended(self, run: Run) -> None:
        self._write_checkpoint(run)
        if run.signals.received:
            warn(
                f"stopped after step {run.trainer.steps}, and saved in {self.path}. "
                "Go on with --resume, or resume=True."
            )

    def finished_epoch(self, run: Run, epoch: Epoch) -> None:
        if not run.tally.batches:
            self._write_checkpoint(run)
        self._write_results(run)

    def closed(self, run: Run) -> None:
        if run.is_complete and run.keep_best:
            self._write_model(run)
        for name in FILES:
            settle(self.path / name)
            if (waiting := newest(self.path / name)) != self.path / name:
                warn(f"{self.path / name} is open in another program, so its last version is {waiting.name}.")
        stamp, model = stamp_of(self.path / CHECKPOINT), run.trainer.model
        visit = Visit(stamp, self._kept, self._settings["the data"], versions_of(model))
        self._visits[self.path.resolve()] = visit
        # A run that ended before its first checkpoint leaves the folder free for the next try.
        if stamp is None:
            with suppress(PermissionError):
                (self.path / METRICS).unlink(missing_ok=True)
        elif isinstance(sys.exception(), DivergedError):
            saved = newest(self.path / CHECKPOINT)
            warn(f"{saved} holds the last weights that were saved before the divergence.")

    def _write_checkpoint(self, run: Run) -> None:
        run.try_weights()
        self._publish(CHECKPOINT, lambda path: checkpoint.write(path, run, self._settings, self._curves))
        self._saved_at = time.monotonic()

    def _write_results(self, run: Run) -> None:
        if run.kept_epoch is run.epochs[-1]:
            self._write_model(run)
        self._write_metrics(run)
        picture = io.BytesIO()
        self._curves.draw(run.trainer.history, picture)
        self._publish(CURVES, partial(_write_bytes, picture.getvalue()))

    def _write_model(self, run: Run) -> None:
        self._publish(MODEL, partial(native.write, run.trainer.model))
        self._kept = run.kept_epoch

    def _write_metrics(self, run: Run) -> None:
        self._publish(METRICS, partial(_write_bytes, _table(run.trainer.history)))

    def _publish(self, name: str, write: Callable[[Path], None]) -> None:
        with blame(str(self.path)):
            publish(self.path / name, write)


def _write_bytes(contents: bytes, path: Path) -> None:
    with replacing(path) as file:
        file.write(contents)


def _table(history: Sequence[Epoch]) -> bytes:
    text = io.StringIO()
    rows = [epoch.row() for epoch in history]
    writer = csv.DictWriter(text, dict.fromkeys(chain(COLUMNS, *rows)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _is_empty_table(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == len(_table([])) and path.read_bytes() == _table([])
