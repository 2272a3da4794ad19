"""A CSV file of photo paths and their labels."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuconv.arguments import blame
from gpuconv.errors import Error
from gpuconv.images.finding import is_picture_name
from gpuconv.lookalikes import check_contents

from .dataset import split_named
from .files import check_size, reading
from .photos import Photo

_HEADINGS = {
    "path": "(image|img|photo|picture)?(file)?(path|name)s?|(image|img|photo|picture)?files?|images?|photos?",
    "label": "(label|class|category|target)(s|es|name)?|y",
    "split": "split|set|subset|partition|usage",
}
# What pandas, R and spreadsheets write for a missing value or a failed formula, and control characters.
_NO_LABEL = re.compile(r"|NA|#?N/A|n/a|NaN|nan|-?inf|NULL|null|#[A-Z/0]+[!?]|.*[\x00-\x1f].*")
_WHOLE_NUMBER = re.compile(r"\d{1,9}([.,]\d+)?([eE]\+0?\d)?")
# A thousand in one country is one in the next, so such a label stays as it is written.
_GROUPED = re.compile(r"[1-9]\d{0,2}([., ']\d{3})+")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def list_label_table(path: Path) -> list[Photo]:
    with blame(str(path)):
        check_contents(path, "a CSV file")
    with reading(path):
        check_size(path, path.stat().st_size)
        data = path.read_bytes()
    with blame(str(path)):
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise Error('it is not UTF-8 text. Save it as "CSV UTF-8".')
        photos = list(_photos(path, *_table(text)))
        _check_numbers({photo.label for photo in photos})
        return photos


def _check_numbers(labels: set[str]) -> None:
    """1,000 beside 1000 could be one class or two."""
    spellings = {label: label for label in labels if label.isdecimal()}
    for label in sorted(filter(_GROUPED.fullmatch, labels)):
        if (other := spellings.setdefault(re.sub(r"\D", "", label), label)) != label:
            raise Error(
                f"it has the labels {other!r} and {label!r}. "
                "Spell them alike if they are one class, or less alike if they are two."
            )


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield _Row(reader.line_num, stripped)
    except csv.Error as error:
        raise Error(f"line {reader.line_num} cannot be read ({error}). Check its quotes.") from None


def _table(text: str) -> tuple[_Row | None, list[_Row]]:
    """The header, if any, and the rows from the first that names a photo. Titles above them are dropped."""
    tables = []
    for delimiter in "\t;,|":
        above: list[_Row] = []
        for row in _rows(text, delimiter):
            if len(row.cells) > 1 and any(map(is_picture_name, row.cells)):
                tables.append((row.line, delimiter, above))
                break
            above.append(row)
    if not tables:
        raise Error(
            "no row has a photo's file name, with its extension, and a label. "
            "Write rows such as cats/1.jpg,cat"
        )
    _, delimiter, above = min(tables, key=lambda table: table[0])
    header = next((row for row in reversed(above) if _columns_named(row)), None)
    rows = list(_rows(text, delimiter))
    if header is not None:
        # Joining two files repeats the header.
        return header, [row for row in rows[above.index(header) + 1 :] if row.cells != header.cells]
    return None, rows[len(above) :]


def _columns_named(header: _Row) -> dict[str, list[int]]:
    words = [re.sub(r"[\W_]", "", cell.lower()) for cell in header.cells]
    found = {
        role: [i for i, word in enumerate(words) if re.fullmatch(pattern, word)]
        for role, pattern in _HEADINGS.items()
    }
    return {role: columns for role, columns in found.items() if columns}


def _columns(header: _Row | None, rows: Sequence[_Row]) -> tuple[int, int, int | None]:
    """Those of the path, the label and the split. Two columns need no names."""
    named = _columns_named(header) if header else {}
    first = next(row for row in rows if any(map(is_picture_name, row.cells)))
    paths = [i for i, cell in enumerate(first.cells) if is_picture_name(cell)]
    paths = [i for i in paths if i in named.get("path", ())] or paths
    filled = {i for row in ([header] if header else rows) for i, cell in enumerate(row.cells) if cell}
    splits = named.get("split", [])
    labels = named.get("label") or sorted(filled - {*paths, *splits})
    for role, columns in (("path", paths), ("label", labels), ("split", splits or [0])):
        if len(columns) != 1:
            raise Error(
                f"{len(columns) or 'none'} of its columns could hold the {role}. "
                "Start it with a header that names one column path and one label, and split if there is one."
            )
    return paths[0], labels[0], splits[0] if splits else None


def _tidied(label: str) -> str:
    """One spelling for labels that look alike, and for the class 3 written as 3.0 or 3E+00."""
    is_plain = label.isascii() and label.isdecimal()
    if _WHOLE_NUMBER.fullmatch(label) and not is_plain and not _GROUPED.fullmatch(label):
        value = float(label.replace(",", "."))
        return str(int(value)) if value.is_integer() else label
    return " ".join(unicodedata.normalize("NFC", label).split())


def _photos(table: Path, header: _Row | None, rows: Sequence[_Row]) -> Iterator[Photo]:
    columns = _columns(header, rows)
    width = max(i for i, cell in enumerate(header.cells) if cell) + 1 if header else 0
    whole = split_named(table.stem) or "train"
    seen: dict[str, tuple[int, Photo]] = {}
    for line, cells in rows:
        path, label, split = (whole if i is None else "".join(cells[i : i + 1]) for i in columns)
        if header and any(cells[width:]):
            raise Error(f"line {line} has more cells than the header. Quote a cell that holds the separator.")
        if any("\n" in cell or "\r" in cell for cell in (path, label)):
            raise Error(f"the row that ends on line {line} has a line break in a cell. Check its quotes.")
        if not is_picture_name(path):
            raise Error(f"line {line} has {path!r} for a photo's file name. Correct the row or remove it.")
        if _NO_LABEL.fullmatch(label):
            raise Error(f"line {line} has {label!r} for the label of {path}. Label it or remove the row.")
        if (part := split_named(split)) is None:
            raise Error(f"line {line} has the split {split!r}. Write train, val or test.")
        photo = Photo(str(table.parent / path.replace("\\", "/")), _tidied(label), part)
        earlier, twin = seen.setdefault(photo.path, (line, photo))
        if twin != photo:
            raise Error(f"lines {earlier} and {line} give {path} different labels or splits. Keep one.")
        if earlier == line:
            yield photo
