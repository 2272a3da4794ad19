"""The base of the built-in layers."""

import inspect
from functools import cache
from typing import Any

from gpuconv.errors import Error
from gpuconv.nn.module import MODEL_ATTRIBUTES, Module
from gpuconv.nn.parameter import Parameter, unfilled
from gpuconv.nn.tape import current_tape
from gpuconv.nn.traced import Traced
from gpuconv.nn.tree import Description


class Layer(Module):
    """A composition of primitives. Each argument of its constructor is kept in an attribute of that name."""

    is_layer = True

    def __init__(self) -> None:
        pass

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        output = super().__call__(*inputs, **options)
        if getattr(self, "inplace", False) and isinstance(inputs[0], Traced):
            tape = current_tape()
            tape.overwritten[inputs[0].number_on(tape)] = output.number_on(tape)
        return output

    def describe(self) -> Description:
        """A subclass that only changes the constructor counts as the layer that it is."""
        kind = _built_in(type(self))
        if kind is Layer or type(self).forward is not kind.forward:
            return super().describe()
        return Description(kind.__name__, self._arguments())

    def __setattr__(self, name: str, value: Any) -> None:
        if self.is_constructed and name not in MODEL_ATTRIBUTES:
            value = self._checked(name, value)
        super().__setattr__(name, value)

    def _arguments(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in _argument_names(_built_in(type(self)))}
        return {name: value is not None if name == "bias" else value for name, value in values.items()}

    def _checked(self, name: str, value: Any) -> Any:
        """A change takes effect if the constructor would accept it, and make the same parameters."""
        kind, old = _built_in(type(self)), getattr(self, name, None)
        replace = f"Replace the layer with a new {kind.__name__}."
        if isinstance(old, Parameter) or name == "bias":
            shape = old.shape if old else self.weight.shape[:1]  # type: ignore[attr-defined]
            if (isinstance(value, Parameter) and value.shape == shape) or (value is None and name == "bias"):
                return value
            raise Error(
                f"{name} must be an nn.Parameter of shape {shape}. To change its values, use assign(array)."
            )
        if name not in _argument_names(kind):
            if type(self) is kind:
                raise Error(
                    f"{name!r} is not an argument of {kind.__name__}, so setting it would have no effect."
                )
            return value
        with unfilled():
            changed = kind(**self._arguments() | {name: value})
        if _shapes(changed) != {key: shape for key, shape in _shapes(self).items() if hasattr(changed, key)}:
            raise Error(f"{name}={value!r} needs other weights. {replace}")
        return getattr(changed, name)


def _shapes(layer: Layer) -> dict[str, tuple[int, ...]]:
    return {name: parameter.shape for name, parameter in layer.named_parameters()}


def _built_in(kind: type[Layer]) -> type[Layer]:
    return next(
        base for base in kind.__mro__ if base.__module__.startswith("gpuconv.") and base.__name__[0] != "_"
    )


@cache
def _argument_names(kind: type[Layer]) -> list[str]:
    return list(inspect.signature(kind.__init__).parameters)[1:]


def fixed(name: str, value: Any, supported: object) -> Any:
    """An argument that PyTorch has, and of which only the default is offered."""
    if value != supported:
        raise Error(f"{name}={value!r} is not supported. Leave it at {supported!r}.")
    return value
