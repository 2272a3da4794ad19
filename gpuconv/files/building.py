"""Making a model from a file: its layers are traced one by one, on the tensors that the file names.

builder = Builder([(3, 32, 32)])
with builder.tape.active():
    x = builder.call("conv1", nn.Conv2d(3, 8, 3), channels_first(builder.inputs[0]))
    x = builder.call("flat", Step("Flatten", lambda x: x.flatten(1)), x)
    model = builder.finish([x])
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gpuconv.errors import Error
from gpuconv.nn import GraphModule, Module, Parameter, Traced
from gpuconv.nn.tape import Tape
from gpuconv.nn.traced import nested, record
from gpuconv.nn.tracing import adopt
from gpuconv.nn.tree import Description
from gpuconv.primitives.host import ExpectShape, Sizes
from gpuconv.primitives.rearranging import Channels
from gpuconv.primitives.sizes import BATCH, check_shape
from gpuconv.program.recording import OpenCall
from gpuconv.text import join, printable

MOST_LAYERS = 20_000
MOST_INPUTS = 1024


class Step(Module):
    """A layer that a file has and `nn` has not. Any parameters are set as its attributes."""

    is_layer = True

    def __init__(self, kind: str, compute: Callable[..., Any]) -> None:
        self.description, self._compute = Description(kind, {}), compute

    def describe(self) -> Description:
        return self.description

    def forward(self, *inputs: Any) -> Any:
        return self._compute(*inputs)


class _Flat(Module):
    def __init__(self, is_batched: bool) -> None:
        self.is_batched = is_batched
        self.named: dict[str, Module | Parameter] = {}

    def describe(self) -> Description:
        return Description(GraphModule.__name__, {})

    def members(self) -> Iterator[tuple[str, object]]:
        return iter(self.named.items())


class Builder:
    def __init__(self, shapes: Sequence[Sizes | None], is_batched: bool = True) -> None:
        """`shapes` are one sample's. The layers are checked as they are added if all sizes are known."""
        if not 0 < len(shapes) <= MOST_INPUTS:
            raise Error(f"it has {len(shapes):,} inputs, but a model needs from 1 to {MOST_INPUTS:,}")
        self.tape, self._root, self._shapes = Tape(tolerates_mixing=True), _Flat(is_batched), list(shapes)
        for shape in filter(None, shapes):
            check_shape(tuple(size or 1 for size in shape))
        known = [
            tuple(size for size in shape if size)
            for shape in shapes
            if shape is not None and None not in shape
        ]
        self._root.input_shapes = known if len(known) == len(shapes) else None
        batch = (BATCH,) * is_batched
        bound = [(*batch, *shape) for shape in known] if self._root.input_shapes else [None] * len(shapes)
        self.inputs = [Traced(self.tape, self.tape.input(shape)) for shape in bound]
        self._guards = {
            index: self.tape.record(ExpectShape, x, sizes=(*[None] * is_batched, *shape))
            for index, (x, shape) in enumerate(zip(self.inputs, shapes, strict=True))
            if shape is not None
        }
        self._repeats: Counter[str] = Counter()

    @property
    def is_batched(self) -> bool:
        return self._root.is_batched

    def free_sizes(self, index: int, shape: Sizes) -> None:
        """Demand less of an input than the shape that it was built for."""
        guard = self.tape.instructions[number := self._guards[index]]
        self.tape.instructions[number] = replace(guard, attributes={"sizes": (None, *shape)})

    def add(self, name: str, module: Module) -> str:
        """Under the name or, if that is taken, with a number after it. An empty one is the model's own."""
        if len(self._root.named) >= MOST_LAYERS:
            raise Error(f"the model has more layers than the limit of {MOST_LAYERS:,}")
        unique = name
        while unique in self._root.named:
            self._repeats[name] += 1
            unique = f"{name}_{self._repeats[name] + 1}"
        self._root.named |= {unique: module} if name else dict(module.named_parameters())
        adopt(self.tape, module, unique)
        return unique

    def call(self, name: str, module: Module, *inputs: Any) -> Any:
        """Add a layer, and apply it."""
        return self.apply(
            self.add(printable(name) or module.describe().kind.lower(), module), module, *inputs
        )

    def apply(self, name: str, module: Module, *inputs: Any) -> Any:
        """One call of a layer that has been added. An importer words its errors itself."""
        tape = self.tape
        numbers = [x.number_on(tape) for x in inputs]
        with tape.calling(name, "", tape.paths[id(module)], False, numbers) as call:
            call.is_layer = True
            result = module(*inputs)
            call.kind = module.describe().kind
            call.outputs = [x.number_on(tape) for x in nested(result) if isinstance(x, Traced)]
            call.returns_tuple = not isinstance(result, Traced)
        outputs = (Traced(tape, number) for number in call.outputs)
        return (
            [next(outputs) if isinstance(x, Traced) else x for x in result]
            if call.returns_tuple
            else next(outputs)
        )

    def keep(self, step: Module, name: str, parameter: Parameter) -> Parameter:
        """Give a layer that has been added one more parameter."""
        setattr(step, name, parameter)
        self.tape.parameter_names.setdefault(parameter, join(self.tape.paths[id(step)], name))
        return parameter

    @contextmanager
    def between_layers(self) -> Iterator[None]:
        """For what is no layer, such as arithmetic on sizes."""
        self.tape.open_calls.append(OpenCall("", "", is_layer=True))
        try:
            yield
        finally:
            self.tape.open_calls.pop()

    def finish(
        self, outputs: Sequence[Traced], returns_tuple: bool | None = None, channels_first: bool = False
    ) -> GraphModule:
        if channels_first:
            outputs = [record(Channels, x, axis=1, is_hint=True) for x in outputs]
        numbers, as_tuple = (
            [x.number_on(self.tape) for x in outputs],
            len(outputs) > 1 if returns_tuple is None else returns_tuple,
        )
        self._root.channels_first = channels_first
        model = GraphModule.of(self._root, self.tape.program(numbers, as_tuple, self.is_batched))
        # A step's function leads back here, and a cycle would keep the weights until Python next collects.
        for step in (module for module in self._root.named.values() if isinstance(module, Step)):
            vars(step).clear()
        return model


def channels_first(x: Traced) -> Traced:
    return record(Channels, x, axis=1)
