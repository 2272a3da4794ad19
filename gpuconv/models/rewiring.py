"""Changing the ends of a model, while its other layers keep their names."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from gpuconv import nn
from gpuconv.graph import Shape
from gpuconv.nn.module import MODEL_ATTRIBUTES
from gpuconv.nn.tape import current_tape
from gpuconv.nn.tracing import bind_any_batch, program_of
from gpuconv.nn.tree import Description


def graph_copy(model: nn.Module) -> nn.GraphModule:
    """With weights of its own."""
    model.check_weights()
    return copy.deepcopy(nn.GraphModule.of(model))


def output_shape(model: nn.Module) -> Shape:
    """Of one sample, in the last output: auxiliary classifiers come before the main one."""
    return bind_any_batch(model).outputs[-1].shape[1:]


def ending_at(model: nn.Module, value: int) -> nn.GraphModule:
    """The part of the model that computes one of the values of its program."""
    return nn.GraphModule.of(model, program_of(model).ending_at([value]), prunes=True)


def extended(
    model: nn.GraphModule, before: Mapping[str, nn.Module] = {}, after: Mapping[str, nn.Module] = {}
) -> nn.GraphModule:
    """For a model with one input and, if there are layers `after` it, one output."""
    return nn.GraphModule.of(_Extended(model, before, after))


class _Extended(nn.Module):
    def __init__(
        self, model: nn.GraphModule, before: Mapping[str, nn.Module], after: Mapping[str, nn.Module]
    ) -> None:
        self._model, taken = model, dict(model.members())

        def unused(name: str) -> str:
            return unused(f"{name}_") if name in taken else name

        self._before, self._after = (
            {unused(name): layer for name, layer in side.items()} for side in (before, after)
        )
        for name in MODEL_ATTRIBUTES:
            setattr(self, name, getattr(model, name))

    def describe(self) -> Description:
        return Description(nn.GraphModule.__name__, {})

    def members(self) -> Iterator[tuple[str, object]]:
        return iter([*self._before.items(), *self._model.members(), *self._after.items()])

    def forward(self, x: Any) -> Any:
        current_tape().paths[id(self._model)] = ""
        for module in (*self._before.values(), self._model, *self._after.values()):
            x = module(x)
        return x
