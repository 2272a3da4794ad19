"""Files that name a model's classes."""

import ast
import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path

from gpuconv.arguments import blame
from gpuconv.errors import Error
from gpuconv.lookalikes import check_contents

Numbered = Sequence[tuple[int, str]]

# WordNet's identifier, before each name in ImageNet's lists.
_SYNSET = re.compile(r"^n\d{8}\s+")
_NUMBER = r"(?P<number>[0-9]{1,9})(?:\.0+)?"
_MARK = r"\s*(?P<mark>[:,;=|\t])\s*"
_NUMBERED_LINES = (
    re.compile(rf'"?{_NUMBER}"?(?:{_MARK}|(?:[.)]|\s+-)?\s+)(?P<name>.+?)[,;]*'),
    re.compile(rf'(?P<name>.+?)(?:{_MARK}|\s+)"?{_NUMBER}"?[,;]*'),
)
_NUMBER_HEADING = re.compile(r"(class|label|category)?(id|index|idx|number|no)|")
_NAME_HEADING = re.compile(r"(class|label|category|display|sign)?name|class|label|category")
# ImageNet repeats two of its thousand names.
_LEAST_DISTINCT = 0.9


def read_labels(path: Path) -> list[str]:
    """The names in the order of the model's outputs. docs/inference.md lists the layouts."""
    with blame(str(path)):
        check_contents(path, "a list of class names")
        try:
            text = path.read_text("utf-8-sig").strip()
        except UnicodeDecodeError as error:
            raise Error(f"it is not UTF-8 text ({error}). Save it as UTF-8.") from None
        if "\0" in text:
            raise Error("it is not UTF-8 text. Save it as UTF-8.")
        try:
            if path.suffix.lower() == ".json":
                return _from_json(json.loads(text))
            if re.match(r"""\{\s*["'0-9]|\[\s*["']""", text):
                # A printed Python dict or list. Nothing in it is run.
                return _from_json(ast.literal_eval(text))
            return _from_lines([line.strip() for line in text.split("\n") if line.strip()])
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, csv.Error) as error:
            raise Error(f"it cannot be read ({error}). Correct it, or write one name a line.") from None


def _from_json(value: object) -> list[str]:
    if isinstance(value, dict):
        # Hugging Face's config.json.
        value = value.get("id2label", value)
    if isinstance(value, list):
        return [_json_name(entry) for entry in value]
    if isinstance(value, dict):
        has_text = not all(isinstance(entry, int) for entry in value.values())
        if has_text and all(map(_is_number, value)):
            return _in_order([(int(number), _json_name(entry)) for number, entry in value.items()])
        if all(map(_is_number, value.values())):
            return _in_order([(int(number), str(name)) for name, number in value.items()])
    raise Error('it must hold names as ["cat", "dog"], {"0": "cat", "1": "dog"} or {"cat": 0, "dog": 1}')


def _json_name(entry: object) -> str:
    match entry:
        case str(name) | [str(), str(name)]:
            return name
    raise Error(f"it has {entry!r:.60} for a class, not a name or a pair of an id and a name")


def _is_number(value: object) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,9}", str(value)))


def _from_lines(lines: Sequence[str]) -> list[str]:
    numbered = _table(lines) or _numbered_lines([line for line in lines if line.strip(",;")])
    names = _in_order(numbered) if numbered else [_unquoted(line) for line in lines]
    return [_SYNSET.sub("", name) for name in names]


def _table(lines: Sequence[str]) -> Numbered:
    """The rows under a header that names a column of numbers and one of names, if there is one."""
    for delimiter in "\t;,|":
        # A line break inside quotes becomes a space.
        reader = csv.reader((f"{line} " for line in lines), delimiter=delimiter, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in reader]
        for place, header in enumerate(rows):
            words = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
            numbers, names = (
                [column for column, word in enumerate(words) if heading.fullmatch(word)]
                for heading in (_NUMBER_HEADING, _NAME_HEADING)
            )
            # pandas leaves its own column of row numbers unnamed. One with a name comes first.
            numbers.sort(key=lambda column: not words[column])
            if numbers and len(names) == 1:
                body = [row for row in rows[place + 1 :] if any(row) and row != header]
                return [_table_row(row, numbers[0], names[0], len(header)) for row in body]
    return []


def _table_row(row: list[str], number_column: int, name_column: int, width: int) -> tuple[int, str]:
    number, name = ("".join(row[column : column + 1]) for column in (number_column, name_column))
    if not (match := re.fullmatch(_NUMBER, number.strip('"'))) or not name or any(row[width:]):
        raise Error(f"the row {row} does not have a class's number and its name as the header does")
    return int(match["number"]), _unquoted(name)


def _numbered_lines(lines: Sequence[str]) -> Numbered:
    """Empty if the numbers are part of the names, as in "30 mph", "1 star" and "class 2"."""
    for pattern in _NUMBERED_LINES:
        matches = [match for line in lines if (match := pattern.fullmatch(line))]
        numbered = [(int(match["number"]), _unquoted(match["name"])) for match in matches]
        if len(matches) < len(lines) or len({name for _, name in numbered}) < _LEAST_DISTINCT * len(lines):
            continue
        is_marked = all(match["mark"] and not match["name"][0].isdecimal() for match in matches)
        if is_marked or _fault(numbered) is None:
            return numbered
    return []


def _unquoted(name: str) -> str:
    match = re.fullmatch(r"""(["'])(.+)\1""", name)
    return match[2].replace(2 * match[1], match[1]) if match else name


def _fault(numbered: Numbered) -> str | None:
    """Why the numbers do not run from 0, or from 1, with no gap."""
    numbers = sorted(number for number, _ in numbered)
    for wanted, number in enumerate(numbers, int(numbers[:1] == [1])):
        if number != wanted:
            return f"no name for class {wanted}" if number > wanted else f"a name too many at {number}"
    return None


def _in_order(numbered: Numbered) -> list[str]:
    if fault := _fault(numbered):
        raise Error(f"it has {fault}. Give each of the model's classes one name.")
    return [name for _, name in sorted(numbered)]
