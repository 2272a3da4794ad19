"""Departures from the compiler's own choices, for checks, the tuner and resumed runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from gpuconv.compiler.algorithms import Algorithm
from gpuconv.ops.tiles import Tile


@dataclass(frozen=True)
class Options:
    fuse: bool = True
    poison: bool = False
    """Fill dead memory with NaN and guard each tensor's end: see poison.py."""
    algorithm: Algorithm | None = None
    """Used wherever it is a candidate, as is `tile`."""
    tile: Tile | None = None
    algorithms: Mapping[str, Algorithm] = field(default_factory=dict)
    """An earlier `Plan.algorithms`, to round as that plan did."""
    submission_cost: float | None = None
    """The most work in one submission, in FLOPs, in place of what suits the adapter."""


_options: ContextVar[Options] = ContextVar("options")


def current_options() -> Options:
    return _options.get(Options())


@contextmanager
def compiling(**changes: Any) -> Iterator[None]:
    """Plans that are made inside use these Options."""
    token = _options.set(replace(current_options(), **changes))
    try:
        yield
    finally:
        _options.reset(token)
