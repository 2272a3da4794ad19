"""A model as plain data. It holds for any input size, and in training as in evaluation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gpuconv.errors import Error
from gpuconv.primitives.base import PRIMITIVES, Numbers
from gpuconv.text import listing

INPUT, PARAMETER, CONSTANT = "input", "parameter", "constant"


@dataclass(frozen=True)
class Instruction:
    """Values are numbered as the instructions that make them, and the inputs come first."""

    primitive: str
    """A key of PRIMITIVES, or INPUT, or PARAMETER with the attribute "name", or CONSTANT with "index"."""
    inputs: tuple[int, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    sized: Mapping[str, int] = field(default_factory=dict)
    """The attributes that follow from sizes, each with the value that holds it."""
    origin: str = ""
    """The user's line, for an instruction through which no gradient flows. It is not saved."""

    @property
    def sources(self) -> tuple[int, ...]:
        return (*self.inputs, *self.sized.values())


@dataclass(frozen=True)
class Call:
    """The instructions from `start` up to `stop`, which one use of a module or of an operator added."""

    name: str
    kind: str
    module: str | None
    """Its path in the model, if it is one of the model's own."""
    is_layer: bool
    """A layer is the unit that summaries and the viewer show. Other calls are blocks of them."""
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    returns_tuple: bool
    start: int
    stop: int
    has_arguments: bool = False
    """It was given more than tensors, such as a number or a size, which the program has absorbed."""
    is_shared: bool = False
    """Its module has several paths, and the program does not say by which it was called."""


@dataclass(frozen=True, eq=False)
class Program:
    instructions: tuple[Instruction, ...]
    constants: tuple[Numbers, ...]
    calls: tuple[Call, ...]
    """In the order in which they ended, so a block follows its layers."""
    outputs: tuple[int, ...]
    returns_tuple: bool
    is_batched: bool = True
    """If not, its inputs and outputs are arrays of any shape, with no axis of samples."""

    @property
    def input_count(self) -> int:
        return sum(instruction.primitive == INPUT for instruction in self.instructions)

    @property
    def whole(self) -> Call:
        """All of it, as one call."""
        inputs, stop = tuple(range(self.input_count)), len(self.instructions)
        return Call("", "", "", False, inputs, self.outputs, self.returns_tuple, len(inputs), stop)

    def obstacle_to_replacing(self, path: str, is_parameter: bool) -> str | None:
        """Why a new module or parameter there would not act as it would in the model's source."""
        owner = path.rpartition(".")[0] if is_parameter else path
        own = [call for call in self.calls if call.module == owner] if owner else [self.whole]

        def is_inside(name: str | None) -> bool:
            return name is not None and f"{name}.".startswith(f"{path}.")

        uses = [call.start for call in self.calls if is_inside(call.module)] + [
            number
            for number, x in enumerate(self.instructions)
            if x.primitive == PARAMETER and is_inside(x.attributes["name"])
        ]
        if not uses or not (own or is_parameter):
            return "the saved model never uses it by that name"
        if any(call.is_shared for call in own):
            return "the model also keeps it under another name"
        if not is_parameter and any(call.has_arguments for call in own):
            return "it was called with arguments that are not tensors, which the file does not keep"
        if own and not all(any(call.start <= use < call.stop for call in own) for use in uses):
            return "other layers use it, or what is in it"
        return None

    def ending_at(self, outputs: Sequence[int]) -> "Program":
        """The part that computes these values."""
        if any(instruction.primitive == "each_sample" for instruction in self.instructions):
            closed, endings = self._for_all_samples(outputs)
            return closed._cut(endings, max(outputs))
        return self._cut(outputs, max(outputs))

    def _cut(self, outputs: Sequence[int], last_guard: int) -> "Program":
        needed = {*outputs, *range(self.input_count)}
        for number, instruction in reversed(list(enumerate(self.instructions))):
            is_guard = instruction.primitive in PRIMITIVES and PRIMITIVES[instruction.primitive].is_guard
            if number in needed or (is_guard and number < last_guard):
                needed.update((number, *instruction.sources))
        new = {old: number for number, old in enumerate(sorted(needed))}
        before = [0]
        for number in range(len(self.instructions)):
            before.append(before[-1] + (number in needed))

        def renumbered(numbers: Sequence[int]) -> tuple[int, ...]:
            return tuple(new[number] for number in numbers if number in new)

        instructions = tuple(
            replace(
                kept, inputs=renumbered(kept.inputs), sized={name: new[x] for name, x in kept.sized.items()}
            )
            for kept in map(self.instructions.__getitem__, new)
        )
        calls = tuple(
            replace(
                call,
                inputs=renumbered(call.inputs),
                outputs=renumbered(call.outputs),
                start=before[call.start],
                stop=before[call.stop],
            )
            for call in self.calls
            if needed.intersection(call.outputs)
        )
        return replace(
            self,
            instructions=instructions,
            calls=calls,
            outputs=renumbered(outputs),
            returns_tuple=len(outputs) > 1,
        )

    def _for_all_samples(self, values: Sequence[int]) -> tuple["Program", list[int]]:
        """A value that is for one sample at a time needs an AllSamples before it can be an output."""
        batches: dict[int, int] = {}
        for number, instruction in enumerate(self.instructions):
            if instruction.primitive == "each_sample":
                batches[number] = instruction.inputs[0]
            elif instruction.primitive != "all_samples" and (found := batches.keys() & instruction.inputs):
                batches[number] = batches[min(found)]
        endings = [
            Instruction("all_samples", (x, batches[x])) if x in batches else Instruction("identity", (x,))
            for x in values
        ]
        count = len(self.instructions)
        return replace(self, instructions=(*self.instructions, *endings)), list(
            range(count, count + len(endings))
        )


def outputs_by_name(calls: Iterable[Call], names: Sequence[str] | None = None) -> dict[str, int]:
    """The value that each named call gives, or by default that each one does."""
    known = {call.name: call.outputs[0] for call in calls if len(call.outputs) == 1}
    if unknown := [name for name in names or () if name not in known]:
        raise Error(f"the model has no layer {unknown[0]!r}. Its layers are {listing([*known], len(known))}.")
    return known if names is None else {name: known[name] for name in names}
