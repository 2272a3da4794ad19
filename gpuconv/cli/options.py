"""The arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from gpuconv.arguments import whole
from gpuconv.cli.output import note
from gpuconv.data.loading import NAMES
from gpuconv.errors import Error
from gpuconv.files import is_caffe_name, load
from gpuconv.graph import Shape
from gpuconv.images.preparing import size_example
from gpuconv.models.recipes import RECIPES
from gpuconv.nn import Module

DeviceOption = Annotated[
    str | None,
    typer.Option(metavar="ADAPTER", help="An index from 'gpuconv devices', or part of a name or backend."),
]
HalfOption = Annotated[bool, typer.Option("--half", help="Take the adapter's fastest 16-bit path.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A .safetensors, .onnx or .prototxt file, a folder, or a Hugging Face name."
    ),
]
WeightsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The caffemodel, when MODEL is a prototxt.")
]
ModelOrRecipe = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help=f"A model file, a Hugging Face name, or a recipe: {', '.join(RECIPES)}."
    ),
]
InputOption = Annotated[
    str | None,
    typer.Option(
        "--input",
        metavar="HxWxC",
        help="One sample's shape, if not the model's own. CxHxW for a channels-first file.",
    ),
]
DATA_HELP = (
    "A folder of photos for each class, a CSV of paths and labels, an .npz, a published data set's folder, "
    f"or a name: {', '.join(NAMES)}."
)


def load_model(name: str, weights: Path | None = None, shape: str | None = None) -> Module:
    """The model that MODEL, --weights and --input describe."""
    if re.fullmatch(r"[\w-]{1,64}", name) and not Path(name).exists():
        if name in RECIPES:
            raise Error(
                f"{name} is a recipe, so it has no weights yet. "
                f"Run 'gpuconv train {name}', and give the folder that it writes under runs/."
            )
        raise Error(f"{name!r} is neither a file nor a recipe. The recipes are {', '.join(RECIPES)}.")
    model = load(name, weights)
    if shape is not None:
        model.input_shapes = [parse_shape(shape)]
    return model


def load_trained_model(name: str, weights: Path | None, shape: str | None) -> Module:
    """For the commands whose result means nothing without trained weights."""
    model = load_model(name, weights, shape)
    if weights is None and is_caffe_name(name):
        note(f"{name} holds no weights, so they are random. Give its caffemodel with --weights.")
    return model


def model_and_shapes(name: str, shape: str | None, weights: Path | None = None) -> tuple[Module, list[Shape]]:
    """A file's model or a recipe's network, and the shapes of one sample."""
    if recipe := RECIPES.get(name):
        if weights is not None:
            raise Error(f"{name} is a recipe, which takes no --weights")
        sample = recipe.sample_shape if shape is None else parse_shape(shape)
        return recipe.model(recipe.classes, sample), [sample]
    model = load_model(name, weights, shape)
    if not model.input_shapes:
        raise Error(f"{name} does not say what size its input is. Give one, such as {size_example(model)}.")
    return model, list(model.input_shapes)


def parse_shape(text: str) -> Shape:
    sizes = text.lower().replace(",", "x").split("x")
    if not all(size.strip().isdecimal() for size in sizes):
        raise Error(f"--input takes a shape such as 32x32x3, not {text!r}")
    return tuple(whole("each size in --input", int(size), most=1 << 24) for size in sizes)
