"""Modules as a tree of names, and what calling one records."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gpuconv.errors import Error
from gpuconv.graph import Shape
from gpuconv.nn.parameter import Parameter
from gpuconv.nn.tape import current_tape
from gpuconv.nn.traced import called
from gpuconv.text import join, printable

DEEPEST = 100


class Description(NamedTuple):
    kind: str
    settings: Mapping[str, Any]
    """A built-in layer's arguments."""


class ModuleTree:
    """The part of Module that tracing needs."""

    is_layer = False
    """A layer is one row of a summary, whatever it calls."""
    is_batched = True
    """False for an imported graph whose arrays have no axis of samples."""
    input_shapes: Sequence[Shape] | None = None
    """One sample's shape for each input, as last trained, or else as first run. Saved with the model."""
    channels_first: bool = False
    """The image input is (N, C, H, W), as in most imported files. Saved with the model."""
    revision = 0
    """Counts assignments to attributes, after which the model is traced again."""

    def forward(self, *inputs: Any, **options: Any) -> Any:
        raise Error(f"{type(self).__name__} has no forward method. Define forward(self, x).")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        tape = current_tape()
        path = tape.paths.get(id(self))
        if tape.in_layer or not (path or self.is_layer):
            return self.forward(*inputs, **options)
        kind = self.describe().kind
        about = path or join(tape.scope, kind.lower()), kind, path, self.is_layer
        return called(tape, about, lambda: self.forward(*inputs, **options), [inputs, options])

    def describe(self) -> Description:
        return Description(type(self).__name__, {})

    def __repr__(self) -> str:
        kind, settings = self.describe()
        _ = list(self.named_modules())  # It refuses a module that holds itself, which would recurse for ever.
        lines = [
            f"({printable(name)}): {member!r}".replace("\n", "\n  ")
            for name, member in self.members()
            if isinstance(member, ModuleTree) or (isinstance(member, Parameter) and not settings)
        ]
        arguments = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        return (
            printable(f"{kind}({arguments}")
            + "".join(f"\n  {line}" for line in lines)
            + ("\n)" if lines else ")")
        )

    def input_count(self) -> int:
        """How many inputs `forward` takes, as far as can be told without data."""
        arguments = inspect.signature(self.forward).parameters.values()
        return max(
            1, sum(given.default is given.empty and given.kind < given.VAR_POSITIONAL for given in arguments)
        )

    def members(self) -> Iterator[tuple[str, object]]:
        """The attributes in which modules and parameters are looked for."""
        for name, value in vars(self).items():
            yield from _members(name, value)

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Itself and every module inside it, each with its path."""
        waiting = [(prefix, self, 0)]
        while waiting:
            path, module, depth = waiting.pop()
            if depth > DEEPEST:
                raise Error(
                    f"modules are nested more than {DEEPEST} deep, as in {path[:40]!r}. "
                    "A module must not keep itself, or one that holds it, in an attribute."
                )
            yield path, module
            inner = [
                (join(path, name), child) for name, child in module.members() if isinstance(child, ModuleTree)
            ]
            waiting += [(name, child, depth + 1) for name, child in reversed(inner)]

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Everything in `state_dict`, running statistics included."""
        for path, module in self.named_modules():
            yield from ((join(path, name), x) for name, x in module.members() if isinstance(x, Parameter))

    def parameters(self) -> Iterator[Parameter]:
        """Each once, running statistics included."""
        return iter(self.parameter_names())

    def parameter_names(self) -> dict[Parameter, str]:
        """A parameter that layers share goes by its first name."""
        names: dict[Parameter, str] = {}
        for name, parameter in self.named_parameters():
            names.setdefault(parameter, name)
        return names


def _members(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _members(join(name, str(key)), item)
    else:
        yield name, value
