"""Trained networks as timm publishes them: config.json and model.safetensors, on the hub or in a folder."""

import warnings
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from gpuconv import nn
from gpuconv.arguments import blame, first_fault
from gpuconv.errors import Error
from gpuconv.files.native import read_arrays
from gpuconv.images import ImageFormat
from gpuconv.lookalikes import check_contents
from gpuconv.models import mobilenet_v2, resnet18, resnet50
from gpuconv.nn.parameter import unfilled

ARCHITECTURES = {"resnet18": resnet18, "resnet50": resnet50, "mobilenetv2_100": mobilenet_v2}

_EXAMPLE = "timm/resnet18.a1_in1k"
_IMAGENET_NAMES = "microsoft/resnet-50"

Size = Annotated[int, Field(ge=1, le=8192)]
Parsed = TypeVar("Parsed", bound=BaseModel)


class _Pictures(BaseModel):
    input_size: tuple[Size, Size, Size]
    interpolation: str = "bicubic"
    crop_pct: float = 0.875
    crop_mode: Literal["center", "squash"] = "center"
    mean: list[float]
    std: list[float]


class _Architecture(BaseModel):
    architecture: str | None = None


class _Config(BaseModel):
    architecture: str
    num_classes: int = Field(ge=1)
    pretrained_cfg: _Pictures
    label_names: list[str] | None = None
    # Other values of these two would change the network and leave its weights' shapes alone.
    global_pool: Literal["avg"] = "avg"
    model_args: dict[str, object] = Field(default={}, max_length=0)


class _Labels(BaseModel):
    id2label: dict[int, str]


def load(source: str | Path) -> nn.Module:
    """From a name on the hub, or a folder. The model takes RGB from 0 to 255, channels last."""
    config_file = _fetch(source, "config.json")
    if (architecture := _parse(_Architecture, config_file).architecture) not in ARCHITECTURES:
        what = "is not in timm's format" if architecture is None else f"is a {architecture}"
        raise Error(
            f"the model {what}. gpuconv builds timm's {', '.join(ARCHITECTURES)}, such as {_EXAMPLE}. "
            "Export other networks to ONNX."
        )
    config = _parse(_Config, config_file)
    pictures = config.pretrained_cfg
    channels, height, width = pictures.input_size
    normalize = nn.Normalize([255 * it for it in pictures.mean], [255 * it for it in pictures.std])
    with unfilled():
        model = ARCHITECTURES[config.architecture](config.num_classes, channels, {"normalize": normalize})
    weights = _fetch(source, "model.safetensors")
    with blame(weights.name):
        check_contents(weights, "a file of weights")
        model.load_state_dict(read_arrays(weights)[1])
    model.input_shapes = [(height, width, channels)]
    model.image_format = ImageFormat(
        "crop" if pictures.crop_mode == "center" else "stretch", pictures.crop_pct, pictures.interpolation
    )
    model.class_names = config.label_names or (_imagenet_names() if config.num_classes == 1000 else None)
    return model


def _imagenet_names() -> list[str] | None:
    try:
        names = _parse(_Labels, _fetch(_IMAGENET_NAMES, "config.json")).id2label
    except Error as error:
        # A folder must load with no network.
        warnings.warn(
            f"the classes are numbered, as ImageNet's names are out of reach: {error}", stacklevel=4
        )
        return None
    return [name for _, name in sorted(names.items())]


def _fetch(source: str | Path, name: str) -> Path:
    if isinstance(source, Path):
        return source / name
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(source, name))
    except errors.LocalEntryNotFoundError:
        raise Error(
            f"there is no such file, and Hugging Face cannot be reached or refuses its {name}. "
            "Check the name and the connection, or give a folder with config.json and model.safetensors."
        ) from None
    except errors.EntryNotFoundError:
        raise Error(f"Hugging Face has no {name} under this name. Try one such as {_EXAMPLE}.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise Error(
            f"this is neither a file nor a model that you can read on Hugging Face, such as {_EXAMPLE}"
        ) from None
    # A broken transfer raises the errors of whichever HTTP library this release of the client uses.
    except Exception as error:
        raise Error(f"{name} could not be downloaded from Hugging Face ({error}). Try again.") from error


def _parse(schema: type[Parsed], path: Path) -> Parsed:
    with blame(path.name):
        check_contents(path, "a configuration")
        try:
            return schema.model_validate_json(path.read_text("utf-8-sig", "replace"))
        except ValidationError as error:
            raise Error(f"it is damaged or not supported: {first_fault(error)}") from None
