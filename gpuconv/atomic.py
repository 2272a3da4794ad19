"""Replacing a file so that a crash or a full disk leaves the old one whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gpuconv.errors import Error


class FileInUseError(Error):
    """Windows replaces no file that another program has open."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    # Through a link, it is the target that is replaced.
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            try:
                partial.replace(target)
            except PermissionError as error:
                raise FileInUseError(
                    f"cannot replace {path.name}: {error.strerror}. Close any program that has it open."
                ) from error
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path.name}: {error.strerror}. Any earlier file is unchanged.") from error
