"""gpuconv's own file: safetensors, with the model's Description in its metadata. See docs/files.md."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, JsonValue, PositiveInt, ValidationError

from gpuconv.arguments import first_fault
from gpuconv.atomic import replacing
from gpuconv.errors import Error
from gpuconv.files import description, migration
from gpuconv.files.description import Description, Record
from gpuconv.graph import Array
from gpuconv.nn import GraphModule, Module
from gpuconv.primitives.sizes import MOST_AXES

FORMAT_VERSION = 2

# One key: safetensors writes several in a random order, and equal models should give equal files.
_KEY = "gpuconv"
_TRAINING_PREFIX = "training/"


class _Versioned(BaseModel):
    format_version: PositiveInt


class _Header(Record):
    format_version: int
    model: Description
    training: dict[str, JsonValue] | None = None
    """What a checkpoint adds to a model."""


class _HeaderOne(Record):
    format_version: int
    model: migration.DescriptionOne
    training: dict[str, JsonValue] | None = None


class Contents(NamedTuple):
    version: int
    model: GraphModule
    training: dict[str, Any] | None
    training_arrays: dict[str, Array]


def write(
    model: Module,
    path: Path,
    training: dict[str, JsonValue] | None = None,
    training_arrays: Mapping[str, Array] | None = None,
) -> None:
    try:
        described, constants = description.describe(model)
        header = _Header(format_version=FORMAT_VERSION, model=described, training=training)
    except ValidationError as error:
        raise Error(f"the model cannot be saved: {first_fault(error)}") from None
    weights, added = (
        finite_weights(model),
        {_TRAINING_PREFIX + name: array for name, array in (training_arrays or {}).items()},
    )
    if len(arrays := weights | constants | added) < len(described.parameters) + len(constants) + len(added):
        raise Error(
            "the model cannot be saved, because two of its arrays would have one name. Rename a layer."
        )
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, {_KEY: header.model_dump_json(exclude_defaults=True)}))


def finite_weights(model: Module) -> dict[str, Array]:
    arrays = model.state_dict()
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise Error(
                f"not saved, because {name!r} holds NaN or infinity. Train again with a lower learning rate."
            )
    return arrays


def read(path: Path) -> Contents:
    metadata, arrays = read_arrays(path)
    header = _parse_header(metadata)
    if isinstance(header, _HeaderOne):
        model, training = (
            migration.rebuild(header.model, arrays),
            header.training and migration.training_record(header.training),
        )
    else:
        model, training = description.rebuild(header.model, arrays), header.training
    if stray := [name for name in arrays if not name.startswith(_TRAINING_PREFIX)]:
        raise Error(f"it is damaged: its array {stray[0]!r} is not in the model. Copy it again.")
    with np.errstate(all="ignore"):
        rest = {
            name.removeprefix(_TRAINING_PREFIX): array.astype(np.float32, copy=False)
            for name, array in arrays.items()
        }
    return Contents(header.format_version, model, training, rest)


def is_native(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "np") as stored:
            return _KEY in (stored.metadata() or {})
    except (safetensors.SafetensorError, OSError):
        return False


def read_arrays(path: Path) -> tuple[dict[str, str], dict[str, Array]]:
    """The metadata and the arrays of any safetensors file."""
    try:
        with safetensors.safe_open(path, "np") as stored:
            for name in stored.offset_keys():
                _check_array(name, (it := stored.get_slice(name)).get_dtype(), len(it.get_shape()))
            return stored.metadata() or {}, {name: stored.get_tensor(name) for name in stored.offset_keys()}
    except (safetensors.SafetensorError, ValueError) as error:
        raise Error(f"it is cut short, damaged or not a safetensors file ({error}). Copy it again.") from None


def _check_array(name: str, kind: str, rank: int) -> None:
    if not re.fullmatch(r"F(16|32|64)|[IU]\d+|BOOL", kind):
        raise Error(f"its array {name!r} is of type {kind}, which is not supported. Save it in float32.")
    if rank > MOST_AXES:
        raise Error(f"its array {name!r} has more axes than the limit of {MOST_AXES}")


def _parse_header(metadata: Mapping[str, str]) -> _Header | _HeaderOne:
    if _KEY not in metadata:
        raise Error(
            "it holds weights but no gpuconv model. For a model from timm, name the folder with its "
            "config.json. Otherwise build the model with gpuconv.nn and use load_state_dict."
        )
    try:
        version = _Versioned.model_validate_json(metadata[_KEY]).format_version
        if version > FORMAT_VERSION:
            raise Error(
                f"it has format version {version}, but this release reads up to {FORMAT_VERSION}. "
                "Upgrade gpuconv."
            )
        return (_HeaderOne if version == 1 else _Header).model_validate_json(metadata[_KEY])
    except ValidationError as error:
        raise Error(f"its description is damaged: {first_fault(error)}") from None
