"""One run to a folder. The system frees the lock when its process ends, however that happens."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gpuconv.errors import Error

LOCK = ".lock"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise Error(
            f"{folder} is in use by a run that is still going. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise Error(f"cannot write in {folder}: {error.strerror}. Choose another folder.") from error
    try:
        yield
    finally:
        # A forked child does not hold it. Windows refuses, and there filelock removes it.
        if lock.is_locked:
            with suppress(OSError):
                (folder / LOCK).unlink()
        lock.release()
