"""Starting weights other than PyTorch's."""

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gpuconv import nn
from gpuconv.graph import Shape
from gpuconv.nn.tracing import bind
from gpuconv.seeding import generator

Model = TypeVar("Model", bound=nn.Module)


def learners(model: nn.Module) -> list[nn.Conv2d | nn.Linear]:
    """The convolutions and dense layers that are not frozen, in order."""
    layers = (it for _, it in model.named_modules())
    return [it for it in layers if isinstance(it, nn.Conv2d | nn.Linear) and it.weight.trainable]


def he_normal(shape: Shape) -> ArrayLike:
    """Keeps the signal's size through ReLUs, so that a deep network learns without batch norm."""
    return generator().standard_normal(shape, np.float32) * np.float32(math.sqrt(2 / math.prod(shape[1:])))


def initialised(model: Model, fill: Callable[[Shape], ArrayLike] = he_normal) -> Model:
    """With these weights, and biases of zero."""
    for layer in learners(model):
        layer.weight.assign(fill(layer.weight.shape))
        if layer.bias is not None:
            layer.bias.assign(np.zeros(layer.bias.shape))
    return model


def feature_count(layers: Mapping[str, nn.Module], shape: Shape) -> int:
    """How many values these layers make of one sample: the width of a dense layer after them."""
    return math.prod(bind(nn.Sequential(layers), [shape]).outputs[0].shape[1:])
