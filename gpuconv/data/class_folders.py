"""Photos in a folder for each class, with or without train/, val/ and test/ above those."""

import re
import unicodedata
from pathlib import Path

from gpuconv.errors import Error
from gpuconv.images.finding import Folder
from gpuconv.text import as_text, listing, warn

from .dataset import split_named
from .photos import Photo

_ARRANGE = "Put each photo in a folder named after its class, or give a CSV of paths and labels."


def list_class_folders(path: Path) -> list[Photo]:
    """Empty if there are no photos at any depth."""
    root = Folder(path).unwrapped()
    if root.photos and not root.folders:
        raise Error(f"{path} holds photos but no class folders. {_ARRANGE}")
    splits = _splits(root) or {split_named(root.path.resolve().name) or "train": root}
    photos = []
    for split, folder in splits.items():
        if folder.photos:
            warn(
                f"left out the photos in {folder.path} that are in no class folder: {listing(folder.photos)}"
            )
        for it in folder.folders:
            # macOS may store an accent apart from its letter.
            label = unicodedata.normalize("NFC", as_text(it.path.name))
            photos += [Photo(file, label, split) for file in it.all_photos()]
    return photos


def _splits(root: Folder) -> dict[str, Folder]:
    """Empty if the root's folders are classes. One of those may well be called "train"."""
    named = [(split, it) for it in root.folders if (split := split_named(it.path.name))]
    labelled = [(split, it) for split, it in named if len(it.folders) > bool(it.photos)]
    if len(named) > 1 and not labelled:
        raise Error(f"{named[0][1].path} and {named[1][1].path.name} hold no class folders. {_ARRANGE}")
    if not labelled:
        _refuse_misnamed_splits(root)
        return {}
    if len(named) == 1 and len(root.folders) > 1:
        raise Error(
            f"{named[0][1].path} could be a class or a split. If it is a split, give that folder itself; "
            "if it is a class, move its photos out of the folders inside it."
        )
    splits: dict[str, Folder] = {}
    for split, folder in labelled:
        if split in splits:
            raise Error(f"{splits[split].path} and {folder.path.name} are both {split} splits. Keep one.")
        splits[split] = folder.unwrapped()
    used = [folder for _, folder in labelled]
    if others := [*root.photos, *(it.path.name for it in root.folders if it not in used)]:
        warn(f"left out what is not a split with class folders in {root.path}: {listing(others)}")
    return splits


def _refuse_misnamed_splits(root: Folder) -> None:
    """Folders such as seg_train and seg_test would otherwise pass for two classes."""
    inside = {folder: {it.path.name for it in folder.unwrapped().folders} for folder in root.folders}
    for folder, names in inside.items():
        if re.search("train", folder.path.name, re.IGNORECASE) and len(names) > 1:
            for other, other_names in inside.items():
                if other is not folder and names & other_names:
                    raise Error(
                        f"{folder.path} and {other.path.name} look like splits, not classes. "
                        "Call the splits train, val and test."
                    )
