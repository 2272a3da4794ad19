"""CIFAR-10 and CIFAR-100, in their binary and Python versions, unpacked or not.

A binary file has no header. Each record is its label bytes, then the red, green and blue planes of one
image. A Python file is a pickled dictionary that holds the same planes and a list of labels.
"""

import io
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from gpuconv.arguments import blame
from gpuconv.errors import Error
from gpuconv.lookalikes import check_contents

from . import pickles
from .dataset import Dataset, Split, numbered_classes
from .files import DOWNLOAD_AGAIN, check_size, find_files, matching, reading, unzipped

_PLANES = (3, 32, 32)
_PIXEL_BYTES = 3 * 32 * 32

Batch = tuple[NDArray[np.uint8], NDArray[np.int64]]
"""Each image's planes as one row, and its label."""


@dataclass(frozen=True)
class Cifar(ABC):
    """The reader of one layout. File names are regular expressions."""

    title: str
    train_files: str
    test_files: str
    names_file: str
    class_count: int

    @abstractmethod
    def _batch(self, path: Path, data: bytes) -> Batch: ...

    @abstractmethod
    def _names(self, path: Path, data: bytes) -> tuple[str, ...]: ...

    @property
    def all_files(self) -> str:
        return f"{self.train_files}|{self.test_files}|{self.names_file}"

    def recognises(self, folder: Path) -> bool:
        return self.is_among(find_files(folder, self.all_files))

    def is_among(self, paths: list[Path]) -> bool:
        return bool(matching(paths, f"{self.train_files}|{self.test_files}"))

    def read(self, folder: Path, name: str) -> Dataset:
        contents = {}
        for pattern in (self.train_files, self.test_files, self.names_file):
            total = 0
            for path in find_files(folder, pattern):
                with reading(path):
                    check_size(path, total := total + path.stat().st_size)
                    contents[path] = path.read_bytes()
        return self.parse(contents, name)

    def parse(self, contents: Mapping[Path, bytes], name: str) -> Dataset:
        train, test = (self._split(contents, files) for files in (self.train_files, self.test_files))
        classes = numbered_classes(self.class_count)
        for path in matching(contents, self.names_file):
            if len(classes := self._names(path, contents[path])) != self.class_count:
                raise Error(
                    f"{path} names {len(classes)} classes, but {self.title} has {self.class_count}. "
                    f"{DOWNLOAD_AGAIN}"
                )
        return Dataset(name, train, test, classes)

    def _split(self, contents: Mapping[Path, bytes], pattern: str) -> Split | None:
        batches = {path: self._batch(path, contents[path]) for path in matching(contents, pattern)}
        if not batches:
            return None
        for path, (_, labels) in batches.items():
            if (wrong := np.flatnonzero((labels < 0) | (labels >= self.class_count))).size:
                raise Error(
                    f"{path} is damaged or is not {self.title}: image {wrong[0]} has label "
                    f"{labels[wrong[0]]}, and labels run from 0 to {self.class_count - 1}. {DOWNLOAD_AGAIN}"
                )
        planes, labels = (np.concatenate(parts) for parts in zip(*batches.values(), strict=True))
        return Split(np.ascontiguousarray(planes.reshape(-1, *_PLANES).transpose(0, 2, 3, 1)), labels)


@dataclass(frozen=True)
class BinaryCifar(Cifar):
    label_bytes: int  # The last is the one used: CIFAR-100 puts a coarse label before the fine one.

    def _batch(self, path: Path, data: bytes) -> Batch:
        record_bytes = self.label_bytes + _PIXEL_BYTES
        if not data or len(data) % record_bytes:
            raise Error(
                f"{path} is truncated or is not {self.title}: it has {len(data):,} bytes, and each image "
                f"takes {record_bytes:,}. Download the binary version of {self.title} again."
            )
        records = np.frombuffer(data, np.uint8).reshape(-1, record_bytes)
        return records[:, self.label_bytes :], records[:, self.label_bytes - 1].astype(np.int64)

    def _names(self, path: Path, data: bytes) -> tuple[str, ...]:
        try:
            return tuple(name for line in data.decode("utf-8-sig").splitlines() if (name := line.strip()))
        except UnicodeDecodeError as error:
            raise Error(f"{path} is not UTF-8 text. Save it as UTF-8, one class name a line.") from error


@dataclass(frozen=True)
class PickledCifar(Cifar):
    label_key: str

    def is_among(self, paths: list[Path]) -> bool:
        # A file called just "train" or "test" could be anything.
        return super().is_among(paths) and bool(matching(paths, f"{self.names_file}|.*batch.*"))

    def _batch(self, path: Path, data: bytes) -> Batch:
        with self._unpickling(path):
            batch = pickles.read_dictionary(data)
            planes = pickles.byte_array(batch["data"])
            labels = np.fromiter(batch[f"{self.label_key}s"], np.int64)
            if planes.shape != (len(labels), _PIXEL_BYTES) or not planes.size:
                raise ValueError(f"it has {len(labels):,} labels for pixels of shape {planes.shape}")
            return planes, labels

    def _names(self, path: Path, data: bytes) -> tuple[str, ...]:
        with self._unpickling(path):
            return tuple(map(pickles.text, pickles.read_dictionary(data)[f"{self.label_key}_names"]))

    @contextmanager
    def _unpickling(self, path: Path) -> Iterator[None]:
        with blame(str(path)):
            try:
                yield
            except pickles.MALFORMED as error:
                raise Error(f"it is truncated or is not {self.title} ({error}). {DOWNLOAD_AGAIN}") from error


CIFARS = (
    BinaryCifar("CIFAR-10", r"data_batch_\d+\.bin", r"test_batch\.bin", r"batches\.meta\.txt", 10, 1),
    BinaryCifar("CIFAR-100", r"train\.bin", r"test\.bin", r"fine_label_names\.txt", 100, 2),
    PickledCifar("CIFAR-10 for Python", r"data_batch_\d+", "test_batch", r"batches\.meta", 10, "label"),
    PickledCifar("CIFAR-100 for Python", "train", "test", "meta", 100, "fine_label"),
)

# Safari unzips a download and leaves the tar, and browsers number a second copy.
ARCHIVES = r"cifar-?100?\b.*\.(tar|tar\.gz|tgz)"


def read_archive(path: Path, name: str) -> Dataset:
    """Straight into memory: nothing is unpacked to disk."""
    tar = io.BytesIO()
    # Unzipped first, because tarfile sets aside whatever size a header declares when it reads a real file.
    with unzipped(path) as stream:
        while tar.write(stream.read(1 << 20)):
            check_size(path, tar.tell())
    tar.seek(0)
    try:
        contents = _archived_files(tar, path)
    # tarfile lets these out of a header whose numbers are wrong.
    except (tarfile.TarError, ValueError, OverflowError, IndexError, RecursionError) as error:
        with blame(str(path)):
            check_contents(path, "a tar archive")
        raise Error(f"{path} is a truncated or damaged archive. {DOWNLOAD_AGAIN}") from error
    found = [cifar for cifar in CIFARS if cifar.is_among(list(contents))]
    if len(found) != 1:
        raise Error(f"{path} is not CIFAR's binary or Python version. Download one of those, or unpack it.")
    return found[0].parse(contents, name)


def _archived_files(tar: io.BytesIO, path: Path) -> dict[Path, bytes]:
    wanted, contents, total, passed = "|".join(cifar.all_files for cifar in CIFARS), {}, 0, -1
    with tar, tarfile.open(fileobj=tar, mode="r:") as archive:
        for member in archive:
            # A negative size leads back to an earlier header, for ever.
            if member.size < 0 or member.offset <= passed:
                raise tarfile.ReadError
            passed = member.offset
            check_size(path, total := total + member.size)
            file = path / PurePosixPath(member.name).name
            if member.isfile() and matching([file], wanted) and (stream := archive.extractfile(member)):
                contents[file] = stream.read()
        # tarfile takes a bad header, or a missing one, for the end. The real end is a block of zeros.
        tar.seek(archive.offset)
        if tar.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError
    return contents
