"""gpuconv's own file: safetensors, with the model's Description in its metadata. See docs/files.md."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, JsonValue, ValidationError

from gpuconv.atomic import replacing
from gpuconv.errors import Error
from gpuconv.files.description import Description, Network, Record, describe
from gpuconv.files.wired import MOST_AXES
from gpuconv.graph import Array
from gpuconv.images import ImageFormat
from gpuconv.nn import Module

FORMAT_VERSION = 1

# One key: safetensors writes several in a random order, and equal models should give equal files.
_KEY = "gpuconv"
_TRAINING_PREFIX = "training/"


class _Versioned(BaseModel):
    format_version: int


class Header(Record):
    format_version: int
    model: Description
    training: dict[str, JsonValue] | None = None
    """What a checkpoint adds to a model."""


def write(
    model: Module,
    path: Path,
    training: dict[str, JsonValue] | None = None,
    training_arrays: Mapping[str, Array] | None = None,
) -> None:
    try:
        header = Header(format_version=FORMAT_VERSION, model=describe(model), training=training)
    except ValidationError as error:
        raise Error(f"the model cannot be saved: {first_fault(error)}") from None
    arrays = finite_weights(model)
    arrays |= {_TRAINING_PREFIX + name: array for name, array in (training_arrays or {}).items()}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, {_KEY: header.model_dump_json()}))


def finite_weights(model: Module) -> dict[str, Array]:
    arrays = model.state_dict()
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise Error(
                f"not saved, because {name!r} holds NaN or infinity. Train again with a lower learning rate."
            )
    return arrays


def read(path: Path) -> Network:
    header, weights, _ = read_parts(path)
    network = Network(header.model)
    network.load_state_dict(weights)
    # Only an import declares shapes. With no format, and never trained here, nothing tells its scale.
    if header.model.declared_shapes and not network.image_format and network.seen_photos is None:
        network.image_format = ImageFormat(scale=None)
    return network


def is_native(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "np") as stored:
            return _KEY in (stored.metadata() or {})
    except (safetensors.SafetensorError, OSError):
        return False


def read_parts(path: Path) -> tuple[Header, dict[str, Array], dict[str, Array]]:
    """The header, the weights, and the arrays that a checkpoint adds."""
    metadata, weights = read_arrays(path)
    with np.errstate(all="ignore"):
        weights = {name: array.astype(np.float32, copy=False) for name, array in weights.items()}
    header = _parse_header(metadata)
    added = [it for it in weights if it.startswith(_TRAINING_PREFIX) and it not in header.model.parameters]
    rest = {name.removeprefix(_TRAINING_PREFIX): weights.pop(name) for name in added}
    for name, array in weights.items():
        if not np.isfinite(array).all():
            raise Error(f"it is damaged: {name!r} holds NaN or infinity. Copy it again.")
    return header, weights, rest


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


def _parse_header(metadata: Mapping[str, str]) -> Header:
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
        return Header.model_validate_json(metadata[_KEY])
    except ValidationError as error:
        raise Error(f"its description is damaged: {first_fault(error)}") from None


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
