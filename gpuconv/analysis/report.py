"""How a classifier did on labelled samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpuconv.graph import Array
from gpuconv.nn.samples import check_labels

MOST_ROWS = 1000
"""In a confusion matrix, whose memory goes with their square."""
_MISTAKES_KEPT = 24


@dataclass(frozen=True)
class ClassFigures:
    name: str
    samples: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Mistake:
    sample: int
    label: str
    predicted: str
    probability: float
    file: str | None


@dataclass(frozen=True)
class Report:
    accuracy: float
    samples: int
    classes: list[ClassFigures]
    confusion_cells: list[list[int]]
    """[true class, predicted class, count] for each pair that occurs."""
    worst_mistakes: list[Mistake]

    @property
    def confusion(self) -> list[list[int]] | None:
        """Rows are true classes, and columns predicted ones. None where that would be too large."""
        count = len(self.classes)
        return self.counts(np.arange(count)).tolist() if count <= MOST_ROWS else None

    def counts(self, rows: NDArray[np.integer]) -> NDArray[np.int64]:
        """The confusion matrix in which class i counts towards row and column `rows[i]`."""
        true, predicted, counts = np.array(self.confusion_cells).T
        matrix = np.zeros((rows.max() + 1,) * 2, np.int64)
        np.add.at(matrix, (rows[true], rows[predicted]), counts)
        return matrix


def classification_report(
    batches: Iterable[tuple[Array, Array]],
    labels: NDArray[np.int64],
    names: Sequence[str],
    files: Sequence[str] | None = None,
) -> Report:
    """From batches of finite (N, classes) scores and their probabilities, of which none is kept.

    The scores rank the mistakes, since probabilities saturate. `names` has one for each class.
    """
    count = len(names)
    check_labels(labels, count)
    predicted, (margins, chances) = np.empty_like(labels), np.empty((2, len(labels)))
    done = 0
    for scores, probabilities in batches:
        part, rows = slice(done, done + len(scores)), np.arange(len(scores))
        predicted[part] = scores.argmax(axis=1)
        margins[part] = scores.max(axis=1) - scores[rows, labels[part]]
        chances[part] = probabilities[rows, predicted[part]]
        done = part.stop
    cells = np.column_stack(np.unique(np.stack([labels, predicted], axis=1), axis=0, return_counts=True))
    sums = (np.bincount(part, minlength=count) for part in (labels[labels == predicted], labels, predicted))
    tallies = zip(names, *(counts.tolist() for counts in sums), strict=True)
    classes = [
        ClassFigures(name, present, right / present if present else None, right / chosen if chosen else None)
        for name, right, present, chosen in tallies
    ]

    wrong = np.flatnonzero(predicted != labels)
    mistakes = [
        Mistake(i, names[labels[i]], names[predicted[i]], float(chances[i]), files[i] if files else None)
        for i in wrong[np.argsort(-margins[wrong], kind="stable")[:_MISTAKES_KEPT]].tolist()
    ]
    return Report(1 - len(wrong) / len(labels), len(labels), classes, cells.tolist(), mistakes)
