"""NumPy's .npz files, with their arrays named as Keras, MedMNIST or np.savez name them."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
from numpy.typing import NDArray

from gpuconv.arguments import blame
from gpuconv.errors import Error
from gpuconv.lookalikes import check_contents

from .dataset import Dataset, Split, from_splits, numbered_classes, sorted_classes, split_named
from .files import check_size, reading

MOST_CLASSES = 100_000

_ROLES = {"images": "x|images?|data|arr0", "labels": "y|labels?|targets?|arr1"}
_NAMES = "classes|class_names|label_names"

Arrays = Mapping[str, NDArray[Any]]


def read_npz(path: Path, name: str) -> Dataset:
    arrays = _read_arrays(path)
    with blame(str(path)):
        keys = _keys_by_split(arrays)
        images = {split: _images(pair["images"], arrays[pair["images"]]) for split, pair in keys.items()}
        labels = {split: _labels(pair["labels"], arrays[pair["labels"]]) for split, pair in keys.items()}
        for split, pair in keys.items():
            if len(images[split]) != len(labels[split]):
                raise Error(
                    f"{pair['images']} holds {len(images[split]):,} images, "
                    f"but {pair['labels']} holds {len(labels[split]):,} labels"
                )
        if len(shapes := {it.shape[1:] for it in images.values()}) > 1:
            raise Error(f"its splits hold images of different shapes: {sorted(shapes)}")
        names = next((it for key, it in arrays.items() if re.fullmatch(_NAMES, key, re.IGNORECASE)), None)
        classes, numbers = _numbered(labels, None if names is None else tuple(_texts(names).ravel().tolist()))
    return from_splits(name, {split: Split(images[split], numbers[split]) for split in keys}, classes)


def _read_arrays(path: Path) -> Arrays:
    """Only those with a known name, so that a pickled extra does no harm."""
    if not is_zipfile(path):
        with blame(str(path)):
            # What is left of a truncated file still starts as a zip does.
            with reading(path), path.open("rb") as file:
                if file.read(2) != b"PK":
                    check_contents(path, "an .npz file")
            raise Error("it is truncated or is not an .npz file. Save it again with np.savez.")
    arrays = {}
    with reading(path):
        try:
            with ZipFile(path) as archive:
                for member in archive.infolist():
                    key = member.filename.removesuffix(".npy")
                    arrays[key] = np.empty(0)
                    if _meaning(key) or re.fullmatch(_NAMES, key, re.IGNORECASE):
                        check_size(path, member.file_size)
                        with archive.open(member) as stream:
                            arrays[key] = np.lib.format.read_array(stream, allow_pickle=False)
        except (BadZipFile, zlib.error, EOFError, ValueError, MemoryError, RuntimeError) as error:
            raise Error(
                f"{path} is damaged, or holds Python objects, which could run code ({error}). "
                "Save arrays of numbers or strings with np.savez."
            ) from error
    return arrays


def _meaning(key: str) -> tuple[str, str] | None:
    """The split and the role that a name such as x_train or test_labels stands for."""
    word = key.lower().replace("_", "").replace("-", "")
    for role, pattern in _ROLES.items():
        match = re.fullmatch(f"(?:{pattern})(.*)|(.*?)(?:{pattern})", word)
        if match and (split := split_named(match[1] or match[2] or "train")):
            return split, role
    return None


def _keys_by_split(arrays: Arrays) -> dict[str, dict[str, str]]:
    keys: dict[str, dict[str, str]] = {}
    for key in arrays:
        if meaning := _meaning(key):
            split, role = meaning
            if (other := keys.setdefault(split, {}).setdefault(role, key)) != key:
                raise Error(f"both {other} and {key} could be the {split} {role}. Keep one.")
    if not keys or any(len(pair) < len(_ROLES) for pair in keys.values()):
        raise Error(
            f"it holds {', '.join(arrays) or 'nothing'}. "
            "It needs x and y, or x_train and y_train, with x_test and y_test if there is a test set."
        )
    return keys


def _images(key: str, array: NDArray[Any]) -> NDArray[np.uint8]:
    if array.ndim not in {3, 4} or not array.size or array.dtype.kind not in "biuf":
        raise Error(f"{key} is {array.dtype} of shape {array.shape}, not images (N, H, W, C) or (N, H, W)")
    if array.ndim == 3:
        array = array[..., np.newaxis]
    elif array.shape[1] in {1, 3} and array.shape[3] > 4:
        array = array.transpose(0, 2, 3, 1)
    with np.errstate(invalid="ignore"):
        pixels = np.ascontiguousarray(array, np.uint8)
    if array.dtype != np.uint8 and not np.array_equal(pixels, array):
        raise Error(
            f"{key} holds values from {array.min():g} to {array.max():g}, not whole numbers from 0 to 255. "
            "Save the pixels unscaled, or give the arrays to Trainer.fit."
        )
    return pixels


def _labels(key: str, array: NDArray[Any]) -> NDArray[Any]:
    """Class numbers or names, (N,)."""
    is_numeric = array.dtype.kind in "biuf"
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and is_numeric and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
        array = array.argmax(1)
    if array.ndim != 1 or not (is_numeric or array.dtype.kind in "SU"):
        raise Error(f"{key} is {array.dtype} of shape {array.shape}, not one class for each image")
    if not is_numeric:
        return _texts(array)
    if (wrong := np.flatnonzero(~np.isin(array, np.arange(MOST_CLASSES)))).size:
        raise Error(f"{key}[{wrong[0]}] is {array[wrong[0]]}, not a class from 0 to {MOST_CLASSES - 1:,}")
    return array.astype(np.int64)


def _texts(array: NDArray[Any]) -> NDArray[np.str_]:
    """Bytes that are not UTF-8 are spelled out, so that names which differ only there stay apart."""
    return (
        np.char.decode(array, "utf-8", "backslashreplace") if array.dtype.kind == "S" else array.astype(str)
    )


def _numbered(labels: Arrays, names: tuple[str, ...] | None) -> tuple[tuple[str, ...], Arrays]:
    if len(kinds := {it.dtype.kind for it in labels.values()}) > 1:
        raise Error("some of its labels are names and some are numbers. Use one kind.")
    if kinds == {"i"}:
        count = max(int(it.max()) for it in labels.values()) + 1
        if names is not None and len(names) < count:
            raise Error(f"it names {len(names):,} classes, but its labels go up to {count - 1:,}")
        return names or numbered_classes(count), labels
    used = {name for it in labels.values() for name in it.tolist()}
    numbers = {name: number for number, name in enumerate(names or sorted_classes(used))}
    if unknown := used - numbers.keys():
        raise Error(f"the label {min(unknown)!r} is not among its class names")
    return names or tuple(numbers), {
        split: np.array([numbers[name] for name in it.tolist()], np.int64) for split, it in labels.items()
    }
