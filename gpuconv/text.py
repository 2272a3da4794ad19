"""Users' text, made safe to show."""

import logging
from collections.abc import Iterable, Sequence
from typing import TextIO

MOST_LISTED = 10
# Wide enough that a table in a pipe is never folded or cut.
_PIPE_WIDTH = 10_000


def printable(text: str) -> str:
    """Spell out control characters, which could otherwise drive a terminal or end a C string."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def as_text(name: str) -> str:
    """A name that can be saved: a byte of it that is not UTF-8 is spelled out, as `printable` does."""
    return name.encode("utf-8", "backslashreplace").decode()


def warn(*lines: str) -> None:
    logging.getLogger("gpuconv").warning("gpuconv: %s", "\n  ".join(map(printable, lines)))


def listing(names: Sequence[str], most: int = MOST_LISTED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def join(*parts: str) -> str:
    """A path of modules, such as "layer1.0.conv"."""
    return ".".join(filter(None, parts))


def write_table(
    file: TextIO, headers: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int
) -> None:
    """The first `text_columns` are aligned left, and the figures after them right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, header in enumerate(headers):
        table.add_column(
            Text(printable(header)), justify="left" if number < text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(file=file, width=None if file.isatty() else _PIPE_WIDTH, force_jupyter=False).print(table)
