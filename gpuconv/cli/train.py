"""`gpuconv train`."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuconv.cli.groups import with_groups
from gpuconv.cli.jobs import Request
from gpuconv.cli.options import DATA_HELP, DeviceOption, InputOption, JsonOption
from gpuconv.cli.output import note, print_json, print_line
from gpuconv.cli.pictures import PictureOptions
from gpuconv.cli.run_folders import earlier_folders, new_folder
from gpuconv.files.stand_ins import newest
from gpuconv.models.heads import frozen_values, set_frozen
from gpuconv.models.job import AUGMENTATIONS, Job
from gpuconv.models.recipes import RECIPES
from gpuconv.training import Epoch, Trainer, ranks
from gpuconv.training.history import Criterion

if TYPE_CHECKING:
    from gpuconv.viewer import Watcher

_WHAT_HELP = "A recipe, a Caffe solver, or a model file or Hugging Face name to fine-tune."
# \b keeps the lines of its paragraph apart.
RECIPE_LIST = "\b\nRecipes:\n" + "\n".join(f"  {name:22} {it.about}" for name, it in RECIPES.items())


class Preprocess(StrEnum):
    NONE = "none"
    STANDARDIZE = "standardize"
    WHITEN = "whiten"


@dataclass(frozen=True)
class Changes:
    """The arguments of `Job.changed`."""

    epochs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Passes over the data. The schedule stretches to fit."),
    ] = None
    steps: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The length in updates. With --epochs, the shorter counts."),
    ] = None
    batch_size: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="The samples in a batch; under mpiexec, of all ranks together."
        ),
    ] = None
    lr: Annotated[
        float | None, typer.Option(min=0, metavar="RATE", help="The schedule's base or peak learning rate.")
    ] = None
    augment: Annotated[
        str | None, typer.Option(metavar="LIST", help=f"'none', or a list from {','.join(AUGMENTATIONS)}.")
    ] = None
    class_weights: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="'balanced', or a weight for each class, such as 1,2.5."),
    ] = None
    clip_norm: Annotated[
        float | None, typer.Option(metavar="NORM", help="Cap the joint L2 norm of the gradients.")
    ] = None
    accumulate: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The batches that make one update.")
    ] = None
    mixed_precision: Annotated[
        bool, typer.Option("--mixed-precision", "--half", help="Take the adapter's fastest 16-bit path.")
    ] = False


@with_groups
def train(
    *,
    what: Annotated[str, typer.Argument(metavar="RECIPE|MODEL", help=_WHAT_HELP)] = "demo",
    data: Annotated[str | None, typer.Option(metavar="SOURCE", help=DATA_HELP)] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. By default, a new one under runs/.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run of this same command.")
    ] = False,
    view: Annotated[bool, typer.Option("--view", help="Watch the network learn, in a window.")] = False,
    changes: Changes,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="The same seed on one device gives the same weights. By default, 0 or the solver's.",
        ),
    ] = None,
    freeze: Annotated[
        str | None,
        typer.Option(
            metavar="LAYER",
            help="Freeze all up to and including this layer. 'body' leaves the head; 'none' thaws.",
        ),
    ] = None,
    patience: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Stop after this many epochs with no better validation."),
    ] = None,
    keep_best: Annotated[
        bool, typer.Option("--keep-best", help="Save the epoch with the best validation, not the last.")
    ] = False,
    tune: Annotated[bool, typer.Option(help="Let a long run find its fastest kernels.")] = True,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write TensorBoard's files in the run folder.")
    ] = False,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Film the viewer in this GIF or WebP file.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The caffemodel, for a prototxt or a solver.")
    ] = None,
    preprocess: Annotated[
        Preprocess | None,
        typer.Option(
            metavar="HOW",
            help=f"For a solver whose data was prepared outside Caffe: {', '.join(Preprocess)}.",
        ),
    ] = None,
    shape: InputOption = None,
    pictures: PictureOptions,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a recipe or a Caffe solver, or fine-tune a model.

    With no argument, it trains a small Network in Network on the bundled images.
    """
    from gpuconv.models.resuming import run_to_resume
    from gpuconv.training.folder import MODEL, check_unused

    is_first = ranks.rank() == 0
    request = Request(what, data, weights, shape, preprocess, seed, pictures)
    with ranks.together():
        if is_first and out is not None and not resume:
            check_unused(out.expanduser())
        opened = ranks.own_device(device, changes.mixed_precision)
        with redirect_stderr(sys.stderr if is_first else io.StringIO()):
            whole, start = request.job(opened)

        def forms(job: Job) -> Iterator[Job]:
            set_frozen(job.model, freeze)
            return (form.changed(**asdict(changes)) for form in job.splits(bool(patience or keep_best)))

        def resumable() -> Iterator[Job]:
            yield from forms(whole)
            if published := request.published_job(opened):
                yield from forms(published)

        job, name = next(forms(whole)), Path(what).stem
        if resume:
            folders = [out.expanduser()] if out else earlier_folders(name)
            # Where none matches, the newest says what differs.
            found = run_to_resume(resumable(), folders, opened, keep_best, start)
            job, out = found or (job, next(iter(folders), None))
        trainer = job.trainer(opened)
        out = ranks.broadcast(out or new_folder(name) if is_first else Path())
        watchers = [_watcher(view, record, out)] if is_first and (view or record) else []
        if is_first:
            _announce(what, job, trainer)
        history = job.fit(
            trainer,
            out=out,
            observers=watchers,
            resume=resume,
            patience=patience,
            keep_best=keep_best,
            tensorboard=tensorboard,
            settings=start,
            tune=tune,
        )
    if is_first:
        _report(job, trainer, history, keep_best, newest(out.expanduser() / MODEL), as_json)
    for watcher in watchers:
        watcher.linger()


def _watcher(view: bool, record: Path | None, out: Path) -> "Watcher":
    from gpuconv.viewer import Watcher

    # The window outlasts the run for a person at a terminal, but never holds up a script.
    return Watcher(window=view, record=record, out=out, stays_open=sys.stdin.isatty())


def _announce(what: str, job: Job, trainer: Trainer) -> None:
    others = f" and {ranks.count() - 1} more" if ranks.count() > 1 else ""
    images, wanted = len(job.train.labels), job.batch * job.accumulate
    step = wanted if job.wrap_around else min(wanted, images)
    note(
        f"Training {what} on {job.dataset.name}: {images:,} images, "
        f"{job.length:,} steps of {step}, on {trainer.device.adapter}{others}"
    )
    if job.dataset.held_out and (test := job.dataset.test):
        note(f"The photos came with no split, so {len(test.labels):,} more are held out for testing.")
    if validation := job.dataset.validation:
        note(f"Each epoch is judged on {len(validation.labels):,} validation images.")
    if frozen := frozen_values(job.model):
        note(f"{frozen:,} weights are frozen.")


def _report(
    job: Job, trainer: Trainer, history: Sequence[Epoch], keep_best: bool, model: Path, as_json: bool
) -> None:
    epoch, data = Criterion().best_of(history) if keep_best else history[-1], job.dataset
    tested = None
    if data.test:
        tested = (
            trainer.evaluate(*data.test, job.batch).accuracy if data.validation else epoch.validation_accuracy
        )
    if as_json:
        print_json({"model": str(model), **epoch.row(), "test_accuracy": tested})
        return
    figures = {"Test": tested, "Validation": epoch.validation_accuracy, "Training": epoch.accuracy}
    figure = next(f"{name} accuracy {value:.2%}" for name, value in figures.items() if value is not None)
    chosen = f" at epoch {epoch.epoch}, the best of {len(history)}" if keep_best else ""
    print_line(f"{figure}{chosen}. Saved {model}")
