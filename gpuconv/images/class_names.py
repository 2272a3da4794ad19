"""Whether a model has one name for each of its classes."""

import math

from gpuconv.errors import Error
from gpuconv.graph import Shape
from gpuconv.nn import Module
from gpuconv.nn.tracing import bind_any_batch


def class_count(shapes: list[Shape]) -> int | None:
    """From one sample's shape in each output. None if they are not a classifier's. One output means two."""
    if len(set(shapes)) > 1 or sum(size > 1 for size in shapes[0]) > 1:
        return None
    return max(2, math.prod(shapes[0]))


def check_name_count(model: Module, classes: int, source: str = "model.class_names") -> None:
    """A list that is one short, as with a background class, would shift every name."""
    if model.class_names and len(model.class_names) != classes:
        raise Error(
            f"{source} has {len(model.class_names):,} names, but the model has {classes:,} classes. "
            "Give one name for each class, any background included, with --labels or in model.class_names."
        )


def check_class_names(model: Module, source: str = "model.class_names") -> None:
    """As far as can be told before the model runs. Only a classifier's names are counted."""
    if model.class_names and model.input_shapes:
        shapes = [output.shape[1:] for output in bind_any_batch(model).outputs]
        if classes := class_count(shapes):
            check_name_count(model, classes, source)
