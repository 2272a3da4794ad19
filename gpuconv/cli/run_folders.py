"""The folder under runs/ for a run that was given none."""

import re
from itertools import count
from pathlib import Path

from gpuconv.errors import Error

_ROOT = Path("runs")


def new_folder(name: str) -> Path:
    """It is made at once, so that runs that start together each get their own."""
    for number in count(max(_numbered(name), default=0) + 1):
        folder = _ROOT / f"{name}-{number}"
        try:
            folder.mkdir(parents=True)
            break
        except OSError as error:
            if not folder.exists():
                raise Error(f"cannot make {folder}: {error.strerror}. Name a folder with --out.") from error
    return folder


def earlier_folders(name: str) -> list[Path]:
    """The newest first."""
    return [folder for _, folder in sorted(_numbered(name).items(), reverse=True)]


def _numbered(name: str) -> dict[int, Path]:
    found = ((re.fullmatch(rf"{re.escape(name)}-([0-9]+)", path.name), path) for path in _ROOT.glob("*"))
    return {int(match[1]): folder for match, folder in found if match}
