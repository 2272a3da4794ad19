"""Checks on the numbers and paths that users pass, with messages that name the argument."""

import math
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path

from pydantic import ValidationError

from gpuconv.errors import Error

Pair = tuple[int, int]

LARGEST_FLOAT = 3e38


def whole(name: str, value: object, least: int = 1, most: int = 2**63) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise Error(f"{name} must be a whole number of at least {least}, not {value!r}")
    if int(value) > most:
        raise Error(f"{name} must be at most {most:,}, not {value!r}")
    return int(value)


def per_axis(name: str, value: object, axes: int, least: int = 1) -> tuple[int, ...]:
    """One number for all axes, or one for each."""
    sizes = tuple(value) if isinstance(value, tuple | list) else (value,) * axes
    if len(sizes) != axes:
        several = "a (height, width) pair" if axes == 2 else f"a list of {axes}"
        raise Error(f"{name} must be a whole number or {several}, not {value!r}")
    return tuple(whole(name, size, least, 2**24) for size in sizes)


def pair(name: str, value: object, least: int = 1) -> Pair:
    height, width = per_axis(name, value, 2, least)
    return height, width


def number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not abs(float(value)) < LARGEST_FLOAT:
        raise Error(f"{name} must be a finite number, not {value!r}")
    if not least <= float(value) <= most:
        bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise Error(f"{name} must be {bounds}, not {value!r}")
    return float(value)


def whole_numbers(name: str, values: object, least: int = 1, most: int = 2**63) -> tuple[int, ...]:
    if not isinstance(values, tuple | list):
        raise Error(f"{name} must be a list of whole numbers, not {values!r}")
    return tuple(whole(name, value, least, most) for value in values)


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))


def as_path(value: object) -> Path:
    """With ~ expanded. A name that no file can have is refused here, as system calls raise ValueError."""
    if not isinstance(value, str | os.PathLike):
        raise Error(f"a path must be a str or a Path, not {type(value).__name__}")
    name = os.fsdecode(value)
    try:
        is_possible = b"\0" not in os.fsencode(name)
    except UnicodeEncodeError:
        is_possible = False
    if not is_possible:
        raise Error(f"the path {name!r} holds a NUL or another character that no name can. Correct it.")
    # Path.expanduser raises for a name such as ~$draft.png.
    return Path(os.path.expanduser(name))  # noqa: PTH111


@contextmanager
def blame(subject: str) -> Iterator[None]:
    """Start the message of any Error raised inside with the layer or file that caused it."""
    try:
        yield
    except Error as error:
        error.args = (f"{subject}: {error}",)
        raise
