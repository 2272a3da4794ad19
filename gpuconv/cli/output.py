"""Results on standard output, and notes on standard error. Users' text is never markup."""

import json
import sys
from collections.abc import Iterable, Sequence

from gpuconv.text import printable, write_table


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_line(text: str = "") -> None:
    print(printable(text))


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    write_table(sys.stdout, headers, rows, text_columns)
