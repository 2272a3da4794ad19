"""What an ONNX file says about its pictures and classes, beside its graph."""

import json
from dataclasses import replace
from typing import Any

import onnx

from gpuconv.errors import Error
from gpuconv.images import ImageFormat, with_preset
from gpuconv.nn import Module
from gpuconv.seen_photos import SeenPhotos

# The values of Image.NominalPixelRange, in ONNX's own convention for metadata.
_RANGES = {"nominalrange_0_255": "0-255", "normalized_0_1": "0-1", "normalized_1_1": "inception"}
_BYTES = onnx.TensorProto.UINT8


def write_metadata(file: onnx.ModelProto, model: Module) -> None:
    entries = {
        "class_names": model.class_names,
        "image_format": model.image_format and model.image_format.to_json(),
        "seen_photos": model.seen_photos and model.seen_photos.to_json(),
    }
    for key, value in entries.items():
        if value is not None:
            file.metadata_props.add(key=f"gpuconv.{key}", value=json.dumps(value))


def read_metadata(file: onnx.ModelProto, model: Module) -> None:
    entries = {entry.key.lower(): entry.value for entry in file.metadata_props}

    def own(key: str) -> Any:
        try:
            return json.loads(entries.get(f"gpuconv.{key}", "null"))
        except (ValueError, RecursionError):
            raise Error(f"its metadata 'gpuconv.{key}' is not JSON. Export it again.") from None

    names = own("class_names")
    if names is not None and not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise Error("its metadata 'gpuconv.class_names' is not a list of names. Export it again.")
    model.class_names = names
    if (seen := own("seen_photos")) is not None:
        model.seen_photos = SeenPhotos.from_json(seen)
    if (image_format := own("image_format")) is not None:
        model.image_format = ImageFormat.from_json(image_format)
    elif file.producer_name == "gpuconv" and not model.channels_first:
        # It was built with gpuconv.nn, and would have a format if it took anything but 0 to 255.
        model.image_format = ImageFormat()
    else:
        model.image_format = _declared_format(file, entries)


def _declared_format(file: onnx.ModelProto, entries: dict[str, str]) -> ImageFormat:
    is_bgr = str(entries.get("image.bitmappixelformat", "")).lower().startswith("bgr")
    form = ImageFormat(channel_order="bgr" if is_bgr else "rgb")
    if preset := _RANGES.get(str(entries.get("image.nominalpixelrange", "")).lower()):
        return with_preset(form, preset)
    takes_bytes = any(port.type.tensor_type.elem_type == _BYTES for port in file.graph.input[:1])
    return form if takes_bytes else replace(form, scale=None)
