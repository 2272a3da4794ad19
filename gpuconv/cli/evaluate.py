"""`gpuconv eval`."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from gpuconv.analysis.pictures import draw_confusion, draw_mistakes
from gpuconv.analysis.report import Report, classification_report
from gpuconv.atomic import replacing
from gpuconv.cli.groups import with_groups
from gpuconv.cli.options import DATA_HELP, DeviceOption, HalfOption, JsonOption
from gpuconv.cli.output import note, print_json, print_line, print_table
from gpuconv.cli.pictures import ClassifierOptions, dataset_for
from gpuconv.data import Dataset, Split
from gpuconv.data.class_matching import match_classes, output_names
from gpuconv.data.loading import HOLD_OUT
from gpuconv.data.provenance import unseen_rows
from gpuconv.errors import Error
from gpuconv.images.classifying import judged_batches
from gpuconv.images.preparing import canvas_of, fitted, model_inputs, set_canvas
from gpuconv.nn import Module
from gpuconv.seen_photos import SeenPhotos

_WIDEST_MATRIX = 20
_MISTAKES_LISTED = 10
_CHUNK = 256


@with_groups
def evaluate(
    *,
    data: Annotated[str, typer.Option(metavar="SOURCE", help=DATA_HELP)],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw confusion.png and mistakes.png in this folder.")
    ] = None,
    every_photo: Annotated[
        bool,
        typer.Option(
            "--all",
            help="Where photos have no split, score all, even those trained on.",
        ),
    ] = False,
    classifier: ClassifierOptions,
    half: HalfOption = False,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a model on a data set's test images.

    It reports the accuracy, each class's recall and precision, the confusions and the worst mistakes.
    """
    network = classifier.load_to_classify()
    # A model that knows its training photos needs no split to be made again.
    hold_out = HOLD_OUT if network.seen_photos is None and not every_photo else 0
    dataset = dataset_for(network, data, hold_out=hold_out, test_only=False)
    split, files, trained_on = _scored_part(dataset, network.seen_photos, every_photo)
    height, width, channels = size = split.images.shape[1:]
    if not network.input_shapes:
        set_canvas(network, size)
        classifier.check_labels(network)  # Only now is the number of outputs known.
    if (canvas := canvas_of(network)) != size:
        note(
            f"The {height}x{width}x{channels} images are fitted to the model's {'x'.join(map(str, canvas))}."
        )
    report = _score(network, dataset, split, files, device, half)
    if as_json:
        left_out = {
            "unreadable": [photo._asdict() for photo in dataset.unreadable],
            "repeated": dataset.repeated,
            "trained_on": trained_on,
        }
        print_json({**asdict(report), "confusion": report.confusion, **left_out})
    else:
        _print_report(report)
    if out is not None:
        with replacing(out / "confusion.png") as file:
            draw_confusion(report, file)
        with replacing(out / "mistakes.png") as file:
            draw_mistakes(report, [split.images[it.sample] for it in report.worst_mistakes], file)
        note(f"Wrote confusion.png and mistakes.png in {out}")


def _scored_part(
    dataset: Dataset, seen: SeenPhotos | None, every_photo: bool
) -> tuple[Split, Sequence[str] | None, int]:
    """The images to score, their files, and how many more were left out as the model's training photos."""
    name, split = ("train", dataset.train) if dataset.test is None else ("test", dataset.test)
    assert split is not None
    files = dataset.files.get(name)
    if name == "train" and dataset.repeated:
        raise Error(f"every test photo of {dataset.name} is also a training photo, so none is left to score")
    if every_photo and name == "train":
        return split, files, 0
    if every_photo:
        note(f"{dataset.name} has test images of its own, so only those are scored.")
    if seen is None or files is None:
        if dataset.held_out:
            note(
                f"{dataset.name} has no split, and the model has no record of its training photos. "
                "The fifth that training sets aside by default is scored; --all scores every photo."
            )
        elif name == "train":
            note(f"{dataset.name} has no test images, so these figures are for its training images.")
        return split, files, 0

    rows = unseen_rows(split, seen)
    trained_on = len(files) - len(rows)
    if not len(rows):
        raise Error(
            f"the model was trained on all {trained_on:,} of these photos. Give it others.{_all(name)}"
        )
    if name == "train" and not trained_on and not seen.complete:
        raise Error(
            f"{dataset.name} has no split, and the model was trained on arrays, which could have come from "
            f"any of its photos. Give a folder called test.{_all(name)}"
        )
    if trained_on:
        note(f"Left out the {trained_on:,} photos that the model was trained on.{_all(name)}")
    return split.take(rows), [files[row] for row in rows], trained_on


def _all(split: str) -> str:
    return " --all scores every photo." if split == "train" else ""


def _score(
    network: Module,
    dataset: Dataset,
    split: Split,
    files: Sequence[str] | None,
    device: str | None,
    half: bool,
) -> Report:
    chunks = (split.images[start : start + _CHUNK] for start in range(0, len(split.labels), _CHUNK))
    # Photos are fitted already, and fitting them again would crop them twice.
    images = (image if files else fitted(network, image) for chunk in chunks for image in chunk)
    batches = judged_batches(
        network, (model_inputs(network, image[None])[0] for image in images), device, half
    )
    first = next(batches)
    count = first[0].shape[1]

    present, places = np.unique(split.labels, return_inverse=True)
    outputs = match_classes(dataset, present.tolist(), network.class_names, count)
    return classification_report(
        chain([first], batches),
        np.array([outputs[label] for label in present.tolist()], np.int64)[places],
        network.class_names or output_names(dataset, outputs, count),
        files,
    )


def _percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:.1%}"


def _print_report(report: Report) -> None:
    print_line(f"Accuracy {report.accuracy:.2%} on {report.samples:,} images")
    print_line()
    rows = [
        (i, it.name, it.samples, _percent(it.recall), _percent(it.precision))
        for i, it in enumerate(report.classes)
        if it.samples or it.precision is not None
    ]
    print_table(("", "class", "images", "recall", "precision"), rows, text_columns=2)
    if len(report.classes) <= _WIDEST_MATRIX:
        print_line()
        matrix = [(f"{i} {report.classes[i].name}", *row) for i, row in enumerate(report.confusion or ())]
        print_table(("true class, taken for", *map(str, range(len(matrix)))), matrix)
    if report.worst_mistakes:
        print_line()
        mistakes = [
            (it.file or it.sample, it.label, it.predicted, _percent(it.probability))
            for it in report.worst_mistakes[:_MISTAKES_LISTED]
        ]
        print_table(("worst mistakes", "true class", "taken for", "probability"), mistakes, text_columns=3)
