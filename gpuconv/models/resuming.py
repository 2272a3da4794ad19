"""Which of the forms that a job can take is the one that a checkpoint was written by."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from gpuconv.arguments import blame
from gpuconv.files.stand_ins import newest
from gpuconv.gpu import DeviceChoice
from gpuconv.models.job import Job
from gpuconv.seeding import generator
from gpuconv.training import checkpoint, ranks
from gpuconv.training.folder import CHECKPOINT
from gpuconv.training.loop import Run
from gpuconv.training.settings import Settings, settings_of


def run_to_resume(
    jobs: Iterable[Job],
    folders: Sequence[Path],
    device: DeviceChoice,
    keep_best: bool | str,
    extra: Mapping[str, Any] | None,
) -> tuple[Job, Path] | None:
    """The first job that one of the folders holds a run of, and the first such folder of rank 0's."""

    @cache
    def saved_in(folder: Path) -> checkpoint.Checkpoint:
        with blame(str(path := newest(folder / CHECKPOINT))):
            return checkpoint.read(path)

    used = [folder for folder in folders if ranks.rank() == 0 and newest(folder / CHECKPOINT).exists()]
    # Jobs and trainers draw numbers, and looking must not change the run that starts if nothing is found.
    before = generator().bit_generator.state
    for job in jobs if ranks.broadcast(bool(used)) else ():
        ours = _settings(job, device, keep_best, extra)
        matching = (folder for folder in used if not saved_in(folder).differences(ours, job.model))
        if found := ranks.broadcast(next(matching, None)):
            return job, found
    generator().bit_generator.state = before
    return None


def _settings(
    job: Job, device: DeviceChoice, keep_best: bool | str, extra: Mapping[str, Any] | None
) -> Settings:
    trainer = job.trainer(device)
    data = job.train, job.validation
    run = Run(trainer, *data, job.batch, None, job.length, True, None, False, job.wrap_around)
    run.keep_best = keep_best
    return settings_of(run, extra)
