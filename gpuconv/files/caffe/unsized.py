"""A model that is built once it learns the size of its input."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gpuconv.errors import Error
from gpuconv.files.building import Builder
from gpuconv.graph import Shape
from gpuconv.nn import GraphModule, Traced
from gpuconv.nn.tape import current_tape
from gpuconv.nn.tracing import adopt


class Unsized(GraphModule):
    """It has no layers until it first runs, or until `input_shapes` is set."""

    def __init__(self, inputs: int, build: Callable[[Sequence[Shape]], GraphModule]) -> None:
        empty = Builder([None] * inputs)
        super().__init__(empty.tape.program(range(inputs), returns_tuple=True))
        self._build: Callable[[Sequence[Shape]], GraphModule] | None = build

    def members(self) -> Iterator[tuple[str, object]]:
        if self.input_shapes:
            self._settle(self.input_shapes)
        return super().members()

    def forward(self, *inputs: Traced) -> Any:
        if self._build is not None:
            tape = current_tape()
            self._settle([value.shape[1:] for value in map(tape.peek, inputs) if value])
            # The tape listed the model's layers before there were any.
            adopt(tape, self, tape.paths.get(id(self), ""))
        return super().forward(*inputs)

    def _settle(self, shapes: Sequence[Shape]) -> None:
        if self._build is None:
            return
        if not shapes:
            raise Error(
                "its file does not say what size its input is. "
                "Run it once, set model.input_shapes, or give a size such as --input 3x32x32."
            )
        if len(shapes) != self.input_count():
            raise Error(f"the model takes {self.input_count()} input(s), not {len(shapes)}")
        built = self._build(shapes)
        vars(self).update(_program=built._program, _members=built._members, _build=None)
        self.input_shapes, self.channels_first = built.input_shapes, built.channels_first
