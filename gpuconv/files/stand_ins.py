"""Going on when a file cannot be replaced, as on Windows while another program has it open.

The new contents wait beside it, as in metrics.newer-1.csv. The highest number is always the newest version,
even after a crash, and it takes the file's place as soon as it can.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gpuconv.atomic import FileInUseError


def newest(path: Path) -> Path:
    waiting = _stand_ins(path)
    return waiting[max(waiting)] if waiting else path


def publish(path: Path, write: Callable[[Path], None]) -> None:
    """`write` must replace the file that it is given in one go."""
    if not (waiting := _stand_ins(path)):
        with suppress(FileInUseError):
            return write(path)
    target = path.resolve()
    write(target.with_stem(f"{target.stem}.newer-{max(waiting, default=0) + 1}"))
    return settle(path)


def settle(path: Path) -> None:
    """Put the newest version in the file's place, if that is allowed by now."""
    if not (waiting := _stand_ins(path)):
        return
    latest = waiting.pop(max(waiting))
    for older in waiting.values():
        with suppress(PermissionError):
            older.unlink()
    # An older one that is still open would otherwise pass for the newest.
    if not any(older.exists() for older in waiting.values()):
        with suppress(PermissionError):
            latest.replace(path.resolve())


def _stand_ins(path: Path) -> dict[int, Path]:
    target = path.resolve()
    pattern = rf"{re.escape(target.stem)}\.newer-([0-9]+){re.escape(target.suffix)}"
    found = ((re.fullmatch(pattern, file.name), file) for file in target.parent.glob("*.newer-*"))
    return {int(match[1]): file for match, file in found if match}
