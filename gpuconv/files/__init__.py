"""Model files. The readers and writers are imported on first use, to keep `import gpuconv` light."""

import os
import re
from pathlib import Path

from gpuconv.arguments import as_path, blame
from gpuconv.errors import Error
from gpuconv.files.stand_ins import newest
from gpuconv.lookalikes import check_contents, is_safetensors
from gpuconv.nn import Module

Name = str | os.PathLike[str]

_CAFFE_SUFFIXES = {".prototxt", ".pbtxt", ".txt"}
_FILE_SUFFIXES = {*_CAFFE_SUFFIXES, ".safetensors", ".onnx", ".caffemodel", ".pt", ".pth", ".bin"}


def load(path: Name, weights: Name | None = None) -> Module:
    """Open a gpuconv, ONNX or Caffe file, a model's folder, or a Hugging Face name. No code in it is run.

    `weights` is the caffemodel for a prototxt. Without it, the file's fillers set the weights.
    """
    file = as_path(path)
    with blame(os.fspath(path)):
        is_caffe = is_caffe_name(file)
        if weights is not None and not is_caffe:
            raise Error("only a Caffe prototxt takes separate weights. Leave them out, or name the prototxt.")
        if is_hub_name(path) or (_holds(file, "config.json") and not _is_run_folder(file)):
            from gpuconv.models import pretrained

            return pretrained.load(os.fspath(path) if is_hub_name(path) else file)
        if _holds(file, "model.safetensors"):
            file = newest(file / "model.safetensors")
        start = check_contents(file, "a model file")
        if is_safetensors(start) or file.suffix.lower() == ".safetensors":
            from gpuconv.files import native

            return native.read(file).model
        if is_caffe:
            from gpuconv.files.caffe.reader import read as read_caffe

            return read_caffe(file, None if weights is None else as_path(weights))
        if file.suffix.lower() == ".onnx":
            from gpuconv.files.onnx.reader import read as read_onnx

            return read_onnx(file)
        if file.suffix.lower() == ".caffemodel":
            raise Error("a caffemodel holds only weights. Name its prototxt, and give this as --weights.")
        raise Error("this is not a model file. The name of one ends in .safetensors, .onnx or .prototxt.")


def is_caffe_name(name: Name) -> bool:
    return Path(name).suffix.lower() in _CAFFE_SUFFIXES


def is_hub_name(name: Name) -> bool:
    """Whether it is owner/model and unlike a path, so that a mistyped path does not go to the network."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", name, re.ASCII):
        return False
    path = Path(name)
    is_local = path.exists() or (path.parent.exists() and path.parent.name != "timm")
    return not is_local and path.suffix.lower() not in _FILE_SUFFIXES


def _holds(folder: Path, name: str) -> bool:
    return os.access(folder / name, os.F_OK)


def _is_run_folder(folder: Path) -> bool:
    """timm's folders have files of the same names, so it is the model that tells."""
    from gpuconv.files import native

    return native.is_native(folder / "model.safetensors")


def save(model: Module, path: Name) -> None:
    file = Path(path).expanduser()
    with blame(os.fspath(path)):
        if file.suffix.lower() == ".onnx":
            from gpuconv.files.onnx.writer import write

            write(model, file)
        else:
            from gpuconv.files import native

            native.write(model, file)
