"""Setting a run up: its folder, its checkpoint and its observers. Their modules are imported when needed."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gpuconv.arguments import as_path, blame
from gpuconv.errors import Error
from gpuconv.text import warn
from gpuconv.training import ranks
from gpuconv.training.loop import Observer, Run
from gpuconv.training.visits import Visit

Name = str | os.PathLike[str]


def watchers(
    run: Run,
    claims: ExitStack,
    visits: dict[Path, Visit],
    out: Name | None,
    resume: bool,
    settings: Mapping[str, Any] | None,
    view: bool,
    record: Name | None,
    tensorboard: bool,
    progress: bool,
) -> list[Observer]:
    """Resume the run if asked to, and return the built-in observers. Only rank 0's arguments count.

    The folder is locked until `claims` closes.
    """
    folder = None if out is None else as_path(out)
    folder, resume, tensorboard = ranks.broadcast((folder, resume, tensorboard))
    if folder is None and (resume or tensorboard):
        raise Error(f"{'resume' if resume else 'tensorboard'} needs the run's folder. Pass it as out=.")
    if folder and ranks.rank() == 0:
        from gpuconv.training.locking import claimed

        claims.enter_context(claimed(folder))
    keeping = _keepers(run, folder, resume, settings, visits) if folder or ranks.count() > 1 else []
    if ranks.rank() != 0:
        return []
    watching: list[Observer] = []
    if view or record is not None:
        from gpuconv.viewer import Watcher

        watching.append(Watcher(window=view, record=record, out=folder))
    watching += keeping
    if folder and tensorboard:
        from gpuconv.training.board import TensorBoard

        watching.append(TensorBoard(folder))
    if progress:
        from gpuconv.training.progress import ProgressBar

        watching.append(ProgressBar())
    return watching


def _keepers(
    run: Run, folder: Path | None, resume: bool, extra: Mapping[str, Any] | None, visits: dict[Path, Visit]
) -> list[Observer]:
    from gpuconv.files.stand_ins import newest
    from gpuconv.training import checkpoint
    from gpuconv.training.folder import CHECKPOINT, RunFolder
    from gpuconv.training.settings import differences, settings_of

    settings = settings_of(run, extra)
    shared = settings | {
        "the length": f"epochs={run.most_epochs}, steps={run.most_steps}, patience={run.patience}"
    }
    if found := differences(ranks.broadcast(shared), shared):
        raise Error(f"rank {ranks.rank()} differs from rank 0: {found}")
    if folder is None:
        return []
    run.holds_signals = True
    path, is_first = newest(folder / CHECKPOINT), ranks.rank() == 0
    with blame(str(path)):
        saved = checkpoint.read(path) if is_first and resume and os.path.lexists(path) else None
        if (saved := ranks.broadcast(saved)) is not None:
            checkpoint.resume(run, saved, settings)
    keeper = RunFolder(folder, run, settings, resume, saved, visits) if is_first else None
    run.earlier_best, run.best_weights = ranks.broadcast((run.earlier_best, run.best_weights))
    if keeper is None:
        return []
    if resume:
        news = (
            f"resuming after step {run.trainer.steps:,}" if saved else "no checkpoint yet, so the run starts"
        )
        warn(f"{news} in {folder}")
    return [keeper]
