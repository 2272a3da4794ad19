"""Which of a model's outputs each class of a data set is."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from gpuconv.errors import Error
from gpuconv.text import listing, warn

from .dataset import Dataset, numbered_classes


def match_classes(
    dataset: Dataset, present: Collection[int], model_names: Sequence[str] | None, outputs: int
) -> dict[int, int]:
    """From each label that is `present` to an output: by name, or else by number or position."""
    names = {label: dataset.classes[label] for label in sorted(present)}
    model_names = tuple(model_names or ())[:outputs]
    is_named = model_names not in {(), numbered_classes(outputs)}
    known = _outputs_by_name(model_names)
    found = {label: known.get(name) or known.get(_plain(name), set()) for label, name in names.items()}
    if all(len(it) == 1 for it in found.values()):
        return {label: min(it) for label, it in found.items()}

    is_numbered = all(re.fullmatch(r"[0-9]{1,9}", name) for name in dataset.classes)
    if is_numbered and not (is_named and any(name.isdecimal() for name in model_names)):
        if (highest := max(map(int, names.values()))) < outputs:
            return {label: int(name) for label, name in names.items()}
        raise Error(f"{dataset.name} has the class {highest}, but the model's run from 0 to {outputs - 1}")
    # A published data set has an order of its own. Folders only have the alphabet's.
    is_shifted = any(it and label not in it for label, it in found.items())
    if len(dataset.classes) == outputs and not (is_named and (dataset.files or is_shifted)):
        if is_named or dataset.files:
            warn(f"the classes are matched to the model's by their order: {listing(dataset.classes)}")
        return {label: label for label in names}
    unknown = [names[label] for label, it in found.items() if len(it) != 1]
    own = f"are {listing(model_names)}" if is_named else "have no names"
    raise Error(
        f"{dataset.name} has classes that are not just one of the model's: {listing(unknown)}. "
        f"Its {outputs:,} classes {own}. Rename the data's, or name the model's with --labels."
    )


def output_names(dataset: Dataset, matched: Mapping[int, int], outputs: int) -> list[str]:
    """The data's name for each output that `match_classes` matched, and the number of any other."""
    names = {output: dataset.classes[label] for label, output in matched.items()}
    return [names.get(output, str(output)) for output in range(outputs)]


def _plain(name: str) -> str:
    """A hyphen joins words, but a minus sign tells -1 from 1."""
    return " ".join(re.sub(r"[_/]|(?<=\w)-|-(?!\d)", " ", name.casefold()).split())


def _outputs_by_name(names: Sequence[str]) -> dict[str, set[int]]:
    """A name as written beats one spelled loosely, which beats a synonym, as in "tabby, tabby cat"."""
    exact, loose, synonyms = (defaultdict[str, set[int]](set) for _ in range(3))
    for output, name in enumerate(names):
        exact[name].add(output)
        loose[_plain(name)].add(output)
        # The comma in 1,000 parts nothing.
        for synonym in re.split(r"(?<!\d),|,(?!\d)", name):
            synonyms[_plain(synonym)].add(output)
    return {**synonyms, **loose, **exact}
