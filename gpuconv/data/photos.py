"""From a list of labelled photo files to a data set that decodes them as they are needed."""

import hashlib
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuconv.errors import Error
from gpuconv.image_format import ImageFormat
from gpuconv.images.preparing import Canvas, on_canvas
from gpuconv.images.reading import Pixels, as_rgb, decode_image, opened_image, upright
from gpuconv.text import MOST_LISTED, listing, warn

from .dataset import Dataset, Split, Unreadable, from_splits, sorted_classes
from .lazy import LazyImages, in_threads

_DEFAULT_SIDE = 224


class Photo(NamedTuple):
    path: str
    label: str
    split: str = "train"


@dataclass(frozen=True)
class PhotoOptions:
    """The arguments of `load_dataset` that concern photos."""

    size: tuple[int, int] | None
    channels: int
    image_format: ImageFormat
    hold_out: float
    test_only: bool


class _Checked(NamedTuple):
    photo: Photo
    digest: bytes
    """Of the whole file."""
    pixels: int
    """A digest of the picture alone, which no edit of its metadata changes."""
    size: tuple[int, int]


def photo_dataset(source: Path, name: str, photos: Sequence[Photo], options: PhotoOptions) -> Dataset:
    # From the listing, so that an unreadable photo never renumbers the classes.
    classes = sorted_classes(photo.label for photo in photos)
    _check_spellings(source, classes)
    given = {photo.split for photo in photos}
    if options.test_only and given != {"train"}:
        tested = "test" if "test" in given else "validation"
        photos = [photo for photo in photos if photo.split == tested]
    readable, unreadable = _check_all(source, photos)
    parts: defaultdict[str, list[_Checked]] = defaultdict(list)
    held = _held_out(readable, options.hold_out) if given == {"train"} else set()
    for it in readable:
        parts["test" if it.digest in held else it.photo.split].append(it)
    repeated = _drop_repeats(parts)
    counts = Counter(it.photo.label for it in parts.get("train", ()))
    # Usually a misspelt label.
    if counts and (scarce := [name for name in classes if counts[name] < 2]):
        warn(f"{source} has one training photo, or none, of {listing(scarce)}.")

    canvas = Canvas(*(options.size or _default_size(readable)), options.channels)
    splits = {split: _split(part, classes, canvas, options.image_format) for split, part in parts.items()}
    files = {split: tuple(it.photo.path for it in part) for split, part in parts.items()}
    if "test" not in files and "validation" in files:
        files["test"] = files.pop("validation")
    dataset = from_splits(name, splits, classes)
    return replace(
        dataset,
        unreadable=unreadable,
        held_out=bool(held) and "test" in files,
        files=files,
        repeated=repeated,
    )


def _check_spellings(source: Path, classes: Iterable[str]) -> None:
    """Capitals tell letters apart, but in longer names they are a slip that would split a class in two."""
    seen: dict[str, str] = {}
    for name in classes:
        if len(name) > 1 and (other := seen.setdefault(name.casefold().strip(), name)) != name:
            raise Error(
                f"{source} has the classes {other!r} and {name!r}. "
                "Spell them alike if they are one class, or less alike if they are two."
            )


def _check_all(source: Path, photos: Sequence[Photo]) -> tuple[list[_Checked], tuple[Unreadable, ...]]:
    """Only decoding finds a truncated file, and finding it now keeps every epoch and every rerun alike."""
    from rich.console import Console
    from rich.progress import track

    def check(photo: Photo) -> _Checked | Unreadable:
        try:
            # Always at one scale, so that the digest does not depend on the model.
            with opened_image(photo.path, _DEFAULT_SIDE) as image:
                stored = as_rgb(image)
                pixels = _short_digest(str(stored.size).encode() + stored.tobytes())
                width, height = upright(image).size
            with Path(photo.path).open("rb") as file:
                return _Checked(photo, hashlib.file_digest(file, "sha256").digest(), pixels, (height, width))
        except (Error, OSError, ValueError) as error:
            return Unreadable(photo.path, str(error).removeprefix(f"{photo.path}: "))

    console = Console(stderr=True)
    checking = in_threads(check, photos)
    if console.is_terminal:
        checking = iter(track(checking, "Checking photos", len(photos), console=console, transient=True))
    results = list(checking)
    unreadable = tuple(it for it in results if isinstance(it, Unreadable))
    if len(unreadable) == len(results):
        raise Error(
            f"none of the {len(results):,} photos of {source} can be read. {': '.join(unreadable[0])}"
        )
    if unreadable:
        lines = [": ".join(it) for it in unreadable[:MOST_LISTED]]
        if len(unreadable) > MOST_LISTED:
            lines.append(f"and {len(unreadable) - MOST_LISTED:,} more, which Dataset.unreadable lists")
        warn(f"left out {len(unreadable):,} of {len(results):,} photos as unreadable:", *lines)
    return [it for it in results if isinstance(it, _Checked)], unreadable


def _short_digest(contents: bytes) -> int:
    return int.from_bytes(hashlib.sha256(contents).digest()[:8], "little")


def _drop_repeats(parts: dict[str, list[_Checked]]) -> tuple[str, ...]:
    """A picture stays only in the first split that has it. Returns the files that were dropped."""
    earlier: set[int] = set()
    dropped: list[str] = []
    for split in [split for split in ("train", "validation", "test") if split in parts]:
        photos = parts.pop(split)
        if repeats := [checked.photo.path for checked in photos if checked.pixels in earlier]:
            warn(
                f"left out {len(repeats):,} of {len(photos):,} {split} photos, "
                f"as an earlier split has the same pictures: {listing(repeats)}"
            )
        if kept := [checked for checked in photos if checked.pixels not in earlier]:
            parts[split] = kept
        dropped += repeats
        earlier.update(checked.pixels for checked in kept)
    return tuple(dropped)


def _held_out(photos: Iterable[_Checked], fraction: float) -> set[bytes]:
    """Each class's lowest digests. Copies fall on one side, and adding a few photos moves few."""
    digests = defaultdict(set)
    for it in photos:
        digests[it.photo.label].add(it.digest)
    held = set()
    for members in digests.values():
        count = min(max(round(fraction * len(members)), fraction > 0), len(members) - 1)
        held.update(sorted(members)[:count])
    return held


def _default_size(photos: Sequence[_Checked]) -> tuple[int, int]:
    if len({it.size for it in photos}) == 1 and max(photos[0].size) <= _DEFAULT_SIDE:
        return photos[0].size
    side = min(statistics.median_high(min(it.size) for it in photos), _DEFAULT_SIDE)
    return side, side


def _split(photos: Sequence[_Checked], classes: Sequence[str], canvas: Canvas, form: ImageFormat) -> Split:
    paths = [it.photo.path for it in photos]
    # Twice what is needed, so that the resize that follows hides the decoder's cruder one.
    least_side = round(2 * max(canvas.height, canvas.width) / form.crop_fraction)

    def read(row: int) -> Pixels:
        try:
            image = decode_image(paths[row], least_side)
        except Error as error:
            raise Error(f"a photo has changed since the data set was loaded. {error}") from error
        return on_canvas(image, canvas, form)

    contents = hashlib.sha256(b"".join(it.digest for it in photos)).hexdigest()
    identity = f"{contents} {form.resize} {form.crop_fraction} {form.interpolation}"
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[it.photo.label] for it in photos], np.int64)
    places = (_short_digest(os.fsencode(os.path.realpath(path))) for path in paths)
    digests = np.array([*zip((checked.pixels for checked in photos), places, strict=True)], np.uint64)
    return Split(LazyImages(read, (len(paths), *canvas), identity, photo_digests=digests), labels)
