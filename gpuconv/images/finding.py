"""The picture files in a folder, at any depth."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from gpuconv.arguments import as_path
from gpuconv.errors import Error

_READABLE = (
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm",
    ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp",
)  # fmt: skip
# Pictures that cannot be decoded are reported as unreadable, not passed over as strays.
_OTHERS = (
    ".arw", ".cr2", ".cr3", ".dcm", ".dng", ".exr", ".jp2", ".jxl", ".nef", ".orf", ".psd", ".raf", ".rw2",
    ".svg", ".tga",
)  # fmt: skip
_HIDDEN = (".", "__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")

Reporter = Callable[[Error], None]


def is_picture_name(name: str) -> bool:
    return name.lower().endswith(_READABLE + _OTHERS)


def _raise(error: Error) -> None:
    raise error


class Folder:
    """A folder's pictures, and those of its folders that hold any, by name. Links are followed.

    `report` hears of each folder that cannot be listed, and of each link that leads nowhere.
    """

    def __init__(self, path: Path, report: Reporter = _raise, above: frozenset[Path] = frozenset()) -> None:
        self.path = path
        self.photos: list[str] = []
        self.folders: list[Folder] = []
        # A link back to a folder above would never end.
        if (real := path.resolve()) in above:
            return
        for entry in _visible_entries(path, report):
            # Unlike the entry's own method, this does not raise for a link to itself.
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                folder = Folder(path / entry.name, report, above | {real})
                if folder.photos or folder.folders:
                    self.folders.append(folder)
            elif is_picture_name(entry.name):
                self.photos.append(entry.name)
            elif entry.is_symlink() and not Path(entry.name).suffix and not Path(entry).exists():
                report(Error(f"{entry.path} is a link that leads nowhere. Repair it or remove it."))

    def all_photos(self) -> Iterator[str]:
        yield from (f"{self.path}{os.sep}{name}" for name in self.photos)
        for folder in self.folders:
            yield from folder.all_photos()

    def unwrapped(self) -> "Folder":
        """Past the lone folder that unpacking an archive leaves."""
        if len(self.folders) == 1 and (inner := self.folders[0]).folders and not inner.photos:
            return inner.unwrapped()
        return self


def _visible_entries(path: Path, report: Reporter) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(path) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(_HIDDEN)]
    except OSError as error:
        report(Error(f"Cannot read {path}: {error.strerror}. Check the path and its permissions."))
        return []
    return sorted(visible, key=lambda entry: entry.name)


def image_files(paths: Iterable[str | os.PathLike[str]], report: Reporter = _raise) -> Iterator[Path]:
    """Each file as given, and each folder's pictures at any depth, by name, less the hidden ones."""
    for path in map(as_path, paths):
        if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises for a name that is too long
            yield path
        elif found := sorted(map(Path, Folder(path, report).all_photos())):
            yield from found
        else:
            report(Error(f"{path} holds no pictures. Their names end in {', '.join(_READABLE)}."))
