"""Writing a program, and binding each instruction as it comes if the inputs' sizes are known."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from gpuconv.arguments import blame, first_fault
from gpuconv.errors import Error
from gpuconv.graph import Shape
from gpuconv.primitives.base import PRIMITIVES, Leaf, Numbers, Value
from gpuconv.primitives.sizes import NeedsExactBatchError, check_shape
from gpuconv.primitives.weights import Weights
from gpuconv.program.program import CONSTANT, INPUT, PARAMETER, Call, Instruction, Program

MOST_INSTRUCTIONS = 200_000
MOST_FOLDED_VALUES = 1 << 30


@dataclass
class OpenCall:
    name: str
    kind: str
    is_layer: bool
    outputs: Sequence[int] = ()
    returns_tuple: bool = False
    has_arguments: bool = False
    is_shared: bool = False


class Recorder:
    def __init__(self, tolerates_mixing: bool = False) -> None:
        """With `tolerates_mixing`, what needs an exact batch size is left unbound, and raises nothing."""
        self.instructions: list[Instruction] = []
        self.constants: list[Numbers] = []
        self.calls: list[Call] = []
        self.values: list[Value | None] = []
        """None where an input's shape is not known."""
        self.scopes: list[str] = []
        """The name of the call that each instruction is in."""
        self.open_calls: list[OpenCall] = []
        self.parameter_names: dict[Weights, str] = {}
        self._tolerates_mixing = tolerates_mixing
        self._names: Counter[str] = Counter()
        self._weights: dict[Weights, Value] = {}
        self._folded_values = 0

    @property
    def scope(self) -> str:
        return self.open_calls[-1].name if self.open_calls else ""

    def value(self, number: int) -> Value:
        value = self.values[number]
        assert value is not None, "the inputs' shapes were given"
        return value

    def input(self, shape: Shape | None) -> int:
        check_shape(shape or ())
        return self._add(Instruction(INPUT), None if shape is None else Value(Leaf(), (), shape))

    def parameter(self, weights: Weights) -> int:
        value = self._weights.setdefault(weights, Value(Leaf(), (), weights.shape, source=weights))
        return self._add(Instruction(PARAMETER, attributes={"name": self.parameter_names[weights]}), value)

    def constant(self, array: Numbers) -> int:
        self.constants.append(array)
        return self._add(
            Instruction(CONSTANT, attributes={"index": len(self.constants) - 1}), Value.constant(array)
        )

    def apply(self, instruction: Instruction) -> int:
        if any(self.values[number] is None for number in instruction.sources):
            return self._add(instruction, None)
        attributes = dict(instruction.attributes)
        for name, number in instruction.sized.items():
            if not (sizes := self.value(number)).is_known or sizes.array.size > MOST_INSTRUCTIONS:
                raise Error(
                    f"its {name} must be constant or follow from sizes, not be computed from the input"
                )
            attributes[name] = sizes.array.tolist()
        try:
            value = self.bind(instruction.primitive, [*map(self.value, instruction.inputs)], attributes)
        except NeedsExactBatchError:
            if not self._tolerates_mixing:
                raise
            return self._add(instruction, None)
        return self._add(instruction, value)

    def bind(self, primitive: str, inputs: Sequence[Value], attributes: Mapping[str, Any]) -> Value:
        """What is known is worked out at once. Nothing is recorded."""
        if primitive not in PRIMITIVES:
            raise Error(f"this release has no primitive {primitive!r}. Upgrade gpuconv.")
        kind: Any = PRIMITIVES[primitive]
        try:
            value: Value = kind(**attributes).bind(*inputs)
            if not value.is_known or not value.inputs:
                return value
            self._folded_values += math.prod(value.shape)
            if self._folded_values > MOST_FOLDED_VALUES:
                raise Error(f"its constants are above the limit of {MOST_FOLDED_VALUES:,} values")
            return Value.constant(value.array)
        except ValidationError as error:
            raise Error(first_fault(error)) from None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise Error(f"its inputs and attributes do not fit together ({error})") from error

    @contextmanager
    def calling(
        self, name: str, kind: str, module: str | None, is_layer: bool, inputs: Sequence[int]
    ) -> Iterator[OpenCall]:
        """Set the outputs before it ends. A name that is used again becomes "name:2", "name:3" and so on."""
        unique = name
        while unique in self._names:
            self._names[name] += 1
            unique = f"{name}:{self._names[name] + 1}"
        self._names[unique] = 0
        start, call = len(self.instructions), OpenCall(unique, kind, is_layer)
        self.open_calls.append(call)
        try:
            with blame(f"layer '{unique}' ({kind})") if is_layer else nullcontext():
                yield call
            # An output of its own lets a module that only hands its input on be replaced.
            call.outputs = [
                x if x >= start else self.apply(Instruction("identity", (x,))) for x in call.outputs
            ]
        finally:
            self.open_calls.pop()
        ends = tuple(inputs), tuple(call.outputs), call.returns_tuple, start, len(self.instructions)
        self.calls.append(
            Call(unique, call.kind, module, call.is_layer, *ends, call.has_arguments, call.is_shared)
        )

    def program(self, outputs: Sequence[int], returns_tuple: bool, is_batched: bool = True) -> Program:
        parts = tuple(self.instructions), tuple(self.constants), tuple(self.calls)
        return Program(*parts, tuple(outputs), returns_tuple, is_batched)

    def _add(self, instruction: Instruction, value: Value | None) -> int:
        if len(self.instructions) == MOST_INSTRUCTIONS:
            raise Error(f"the model has more operations than the limit of {MOST_INSTRUCTIONS:,}")
        self.instructions.append(instruction)
        self.values.append(value)
        self.scopes.append(self.scope)
        return len(self.instructions) - 1
