"""Users' text, made safe to show."""

import logging
from collections.abc import Sequence

MOST_LISTED = 10


def printable(text: str) -> str:
    """Spell out control characters, which could otherwise drive a terminal or end a C string."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def as_text(name: str) -> str:
    """A name that can be saved: a byte of it that is not UTF-8 is spelled out, as `printable` does."""
    return name.encode("utf-8", "backslashreplace").decode()


def warn(*lines: str) -> None:
    logging.getLogger("gpuconv").warning("gpuconv: %s", "\n  ".join(map(printable, lines)))


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(repr, names[:MOST_LISTED])) + more
