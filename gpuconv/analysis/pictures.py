"""A report as pictures: the confusion matrix, and a sheet of the worst mistakes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from gpuconv.analysis.report import MOST_ROWS, Report
from gpuconv.graph import ceil_div
from gpuconv.images.reading import Pixels
from gpuconv.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_COUNTED = 24
_MOST_NAMED = 120
_COLUMNS = 6
_LONGEST_NAME = 24


def draw_confusion(report: Report, file: BinaryIO) -> None:
    """Colour is the share of the true class. Classes that neither occur nor are chosen are left out."""
    from matplotlib.colors import PowerNorm
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    total = len(report.classes)
    shown = np.unique(np.array(report.confusion_cells)[:, :2])
    if len(shown) <= _MOST_NAMED:
        rows, edge = np.searchsorted(shown[:-1], np.arange(total)), len(shown)
    else:
        # The axes will give class numbers, and neighbours share a cell where there are too many to see.
        rows, edge = np.arange(total) * min(total, MOST_ROWS) // total, total
    counts = report.counts(rows)
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    side = float(np.interp(len(shown), (2, 10, _MOST_COUNTED, _MOST_NAMED), (3, 5.5, 10, 15)))
    figure = Figure(figsize=(side, side), dpi=110)
    axes = figure.add_axes((0, 0, 1, 1))
    extent = -0.5, edge - 0.5, edge - 0.5, -0.5
    # A square root, so that a confusion of a few percent shows.
    cells = axes.imshow(
        shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="nearest", extent=extent
    )
    figure.colorbar(
        cells,
        axes.inset_axes((1 + 0.15 / side, 0, 0.18 / side, 1)),
        ticks=(0, 0.01, 0.05, 0.1, 0.25, 0.5, 1),
        format=PercentFormatter(1, 0),
        label="share of the true class",
    )
    axes.set(xlabel="taken for", ylabel="true class")
    axes.set_title(f"Accuracy {report.accuracy:.2%} on {report.samples:,} images")
    if len(shown) <= _MOST_NAMED:
        _name_axes(axes, [report.classes[i].name for i in shown], points=min(10, 54 * side / len(shown)))
    if len(shown) <= _MOST_COUNTED:
        for row, column in np.argwhere(counts).tolist():
            text, colour = str(counts[row, column]), "white" if shares[row, column] > 0.4 else "black"
            points = min(10, 100 * side / len(shown) / len(text))
            axes.text(column, row, text, color=colour, fontsize=points, ha="center", va="center")
    _save(figure, file)


def _name_axes(axes: "Axes", names: Sequence[str], points: float) -> None:
    labels, places = [_shortened(name) for name in names], range(len(names))
    slant = 0 if max(map(len, labels)) < 3 else 45 if len(names) <= _MOST_COUNTED else 90
    axes.set_yticks(places, labels, fontsize=points, parse_math=False)
    axes.set_xticks(places, labels, fontsize=points, parse_math=False, rotation=slant)
    if slant == 45:
        for label in axes.get_xticklabels():
            label.set(ha="right", rotation_mode="anchor")
    if len(names) > _MOST_COUNTED:
        # Lines to follow from a cell to its names.
        for edge in np.arange(4.5, len(names) - 1, 5):
            axes.axhline(edge, color="0.8", lw=0.5)
            axes.axvline(edge, color="0.8", lw=0.5)


def draw_mistakes(report: Report, images: Sequence[Pixels], file: BinaryIO) -> None:
    """`images` holds (H, W, C) for each of the report's worst mistakes."""
    from matplotlib.figure import Figure

    mistakes = report.worst_mistakes
    columns, rows = max(min(len(mistakes), _COLUMNS), 2), ceil_div(len(mistakes), _COLUMNS)
    height = 2.6 * rows + 0.3
    figure = Figure(figsize=(2.3 * columns, height), dpi=100)
    wrong = round((1 - report.accuracy) * report.samples)
    heading = f"The worst {len(mistakes)} of {wrong:,} mistakes" if mistakes else "No mistakes"
    figure.suptitle(f"{heading} in {report.samples:,} images", y=1)
    for place, (mistake, image) in enumerate(zip(mistakes, images, strict=True)):
        row, column = divmod(place, _COLUMNS)
        bottom = 1 - (2.6 * row + 2.25) / height
        axes = figure.add_axes((column / columns, bottom, 1 / columns, 1.85 / height))
        axes.imshow(image if image.shape[2] == 3 else image[..., 0], cmap="gray", vmin=0, vmax=255)
        axes.set_axis_off()
        source = f"image {mistake.sample}" if mistake.file is None else Path(mistake.file).name
        captions = (
            (_shortened(mistake.label), "black"),
            (f"as {_shortened(mistake.predicted)} ({mistake.probability:.0%})", "firebrick"),
            (_shortened(source), "0.4"),
        )
        for line, (text, colour) in enumerate(captions):
            axes.annotate(
                text,
                (0.5, 0),
                (0, -12 - 12 * line),
                xycoords="axes fraction",
                textcoords="offset points",
                ha="center",
                fontsize=8.5,
                color=colour,
                parse_math=False,
            )
    _save(figure, file)


def _shortened(name: str) -> str:
    """Both ends are kept, since names often differ only at one. What the font lacks is spelled out."""
    from matplotlib.font_manager import FontProperties, findfont, get_font

    font = get_font(findfont(FontProperties()))
    text = "".join(it if font.get_char_index(ord(it)) else ascii(it)[1:-1] for it in printable(name))
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 9]}…{text[-8:]}"


def _save(figure: "Figure", file: BinaryIO) -> None:
    figure.savefig(file, format="png", bbox_inches="tight", pad_inches=0.15)
