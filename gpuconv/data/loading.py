"""From a name or a path to the reader that knows it."""

import os
from pathlib import Path
from typing import Protocol

from gpuconv.arguments import as_path, number, pair
from gpuconv.errors import Error
from gpuconv.image_format import ImageFormat
from gpuconv.text import warn

from . import cifar
from .class_folders import list_class_folders
from .dataset import Dataset
from .downloads import DOWNLOADS, download_named, fetch
from .files import find_files, reading
from .idx import Idx
from .label_table import list_label_table
from .npz import read_npz
from .photos import PhotoOptions, photo_dataset
from .svhn import Svhn


class Reader(Protocol):
    """One way of laying a data set out in a folder."""

    @property
    def title(self) -> str: ...

    def recognises(self, folder: Path) -> bool:
        """Whether the folder has files named as this format's are."""

    def read(self, folder: Path, name: str) -> Dataset: ...


_READERS: tuple[Reader, ...] = (Idx(), *cifar.CIFARS, Svhn())

_SAMPLE = "sample"
NAMES = (_SAMPLE, *DOWNLOADS)
HOLD_OUT = 0.2
_TABLES = (".csv", ".tsv", ".txt")
_TARS = (".tar", ".tar.gz", ".tgz")


def sample() -> Dataset:
    """The part of Fashion-MNIST that ships with gpuconv: 3,500 training and 500 test images."""
    return Idx().read(Path(__file__).with_name("fashion-sample"), _SAMPLE)


def load_dataset(
    source: str | os.PathLike[str],
    *,
    size: tuple[int, int] | None = None,
    channels: int = 3,
    image_format: ImageFormat | None = None,
    hold_out: float = HOLD_OUT,
    test_only: bool = False,
) -> Dataset:
    """Read a data set by its name, or from a folder, a CIFAR archive, an .npz file or a CSV of photos.

    The string "mnist" is a name; "./mnist" and `Path("mnist")` mean a folder.

    The other arguments concern photos alone. They are decoded to `size` (height, width) and `channels`,
    resized as `image_format` says; its mean, scale and channel order are not applied. If they have no
    split, the fraction `hold_out` of each class is the test set. With `test_only`, a split that is not
    needed for testing is not opened.
    """
    if channels not in {1, 3}:
        raise Error(f"channels must be 1 or 3, not {channels!r}")
    options = PhotoOptions(
        None if size is None else pair("size", size),
        channels,
        image_format or ImageFormat(),
        number("hold_out", hold_out, 0, 1),
        test_only,
    )
    if source == _SAMPLE:
        return sample()
    if isinstance(source, str) and (name := download_named(source)):
        if Path(source).is_dir():
            warn(f"{source} means the published data set. For the folder of that name, write ./{source}")
        return _read_folder(fetch(name), name, options)
    path = as_path(source)
    with reading(path):
        if source == "" or not path.exists():
            raise Error(f"There is no data set at {source}. Give a path, or one of {', '.join(NAMES)}.")
        return (
            _read_folder(path, path.resolve().name, options) if path.is_dir() else _read_file(path, options)
        )


def _read_file(path: Path, options: PhotoOptions) -> Dataset:
    if path.suffix.lower() == ".npz":
        return read_npz(path, path.stem)
    if path.suffix.lower() in _TABLES:
        return photo_dataset(path, path.stem, list_label_table(path), options)
    if path.name.lower().endswith(_TARS):
        return cifar.read_archive(path, path.name.partition(".")[0])
    raise Error(
        f"{path} is a file, but not a .csv, an .npz or a CIFAR archive. "
        "Give the data set's folder, unpacking it if it is an archive, or save a spreadsheet as CSV."
    )


def _read_folder(root: Path, name: str, options: PhotoOptions) -> Dataset:
    found = _recognise([root]) or _recognise(_folders_below(root))
    archives = [] if found else find_files(root, cifar.ARCHIVES)
    listed = [*(f"{reader.title} in {folder}" for reader, folder in found), *map(str, archives)]
    if len(listed) > 1:
        raise Error(f"{root} holds more than one data set: {', '.join(listed)}. Give the path of just one.")
    if found:
        return found[0][0].read(found[0][1], name)
    if archives:
        return cifar.read_archive(archives[0], name)
    try:
        photos = list_class_folders(root)
    except Error as error:
        raise Error(f"{error} {_file_to_give(root)}".rstrip()) from None
    if not photos:
        raise Error(f"{root} holds no data set that gpuconv reads. {_remedy(root)}")
    # One class teaches nothing, and it is what a lone images/ beside a table of labels looks like.
    if len({photo.label for photo in photos}) == 1 and {photo.split for photo in photos} == {"train"}:
        raise Error(
            f"{root} has just one class folder, {photos[0].label!r}. "
            + (_file_to_give(root) or "Put the photos of each class in a folder of their own.")
        )
    return photo_dataset(root, name, photos, options)


def _recognise(folders: list[Path]) -> list[tuple[Reader, Path]]:
    return [(reader, folder) for folder in folders for reader in _READERS if reader.recognises(folder)]


def _folders_below(root: Path) -> list[Path]:
    """Two levels reach an unpacked archive's own folder and torchvision's MNIST/raw."""
    return sorted([*root.glob("[!.]*/"), *root.glob("[!.]*/[!.]*/")])


def _file_to_give(root: Path) -> str:
    files = find_files(root, r"[^.].*\.(csv|tsv|npz)")
    return f"If {files[0].name} holds the labels, give that file." if files else ""


def _remedy(root: Path) -> str:
    if archives := find_files(root, r"[^.].*\.(zip|tar|tar\.gz|tgz)"):
        return f"Unpack {archives[0].name} first."
    return _file_to_give(root) or (
        "Give a folder with a folder of photos for each class, or the IDX, CIFAR or SVHN files "
        "(train-images-idx3-ubyte.gz, data_batch_1.bin, train_32x32.mat, ...)."
    )
