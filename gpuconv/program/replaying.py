"""Adding a program to one that is being recorded: how it is bound to sizes, and how it is nested."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpuconv.errors import Error
from gpuconv.primitives.weights import Weights
from gpuconv.program.program import CONSTANT, PARAMETER, Call, Program
from gpuconv.program.recording import Recorder


@dataclass
class Replay:
    recorder: Recorder
    program: Program
    parameters: Mapping[str, Weights]
    """By their names in the program."""
    rename: Callable[[str], str] = str
    """From the name of a call or a module in the program to the one that it gets."""
    substitute: Callable[[Call, Sequence[int]], Sequence[int] | None] = lambda call, inputs: None
    """The outputs of what takes a call's place, or None to replay the call."""
    _numbers: dict[int, int] = field(default_factory=dict)

    def run(self, call: Call, inputs: Sequence[int]) -> list[int]:
        """Replay what is inside one call, or inside `program.whole`, and return its outputs."""
        if len(inputs) != len(call.inputs):
            raise Error(f"the model takes {len(call.inputs)} input(s), not {len(inputs)}")
        for old, new in zip(call.inputs, inputs, strict=True):
            if self._numbers.setdefault(old, new) != new:
                raise Error("it was saved with one tensor as two of its inputs, which must stay the same")
        calls = self.program.calls
        # Of those that start together, the outermost ended last, and so is taken first.
        starting: defaultdict[int, list[Call]] = defaultdict(list)
        for inner in calls[: next((at for at, other in enumerate(calls) if other is call), None)]:
            if inner.start < inner.stop:
                starting[inner.start].append(inner)
        self._replay(call, starting)
        return self._renumbered(call.outputs)

    def _replay(self, call: Call, starting: defaultdict[int, list[Call]]) -> None:
        number = call.start
        while number < call.stop:
            if not starting[number]:
                self._add(number)
                number += 1
                continue
            inner = starting[number].pop()
            inputs = [self._numbers[x] for x in inner.inputs if x in self._numbers]
            if (outputs := self.substitute(inner, inputs)) is None:
                module = None if inner.module is None else self.rename(inner.module)
                with self.recorder.calling(
                    self.rename(inner.name), inner.kind, module, inner.is_layer, inputs
                ) as opened:
                    self._replay(inner, starting)
                    opened.outputs = self._renumbered(inner.outputs)
                    opened.returns_tuple, opened.is_shared = inner.returns_tuple, inner.is_shared
                    opened.has_arguments = inner.has_arguments
            elif len(outputs) == len(inner.outputs):
                self._numbers |= zip(inner.outputs, outputs, strict=True)
            else:
                raise Error(
                    f"{inner.name!r} gave {len(inner.outputs)} output(s), and its replacement {len(outputs)}"
                )
            number = inner.stop

    def _add(self, number: int) -> None:
        instruction, recorder = self.program.instructions[number], self.recorder
        if instruction.primitive == CONSTANT:
            self._numbers[number] = recorder.constant(self.program.constants[instruction.attributes["index"]])
        elif instruction.primitive == PARAMETER:
            if (name := instruction.attributes["name"]) not in self.parameters:
                raise Error(f"it uses the parameter {name!r}, which the model no longer has")
            self._numbers[number] = recorder.parameter(self.parameters[name])
        else:
            sized = dict(zip(instruction.sized, self._renumbered([*instruction.sized.values()]), strict=True))
            inputs = tuple(self._renumbered(instruction.inputs))
            self._numbers[number] = recorder.apply(replace(instruction, inputs=inputs, sized=sized))

    def _renumbered(self, numbers: Sequence[int]) -> list[int]:
        if any(number not in self._numbers for number in numbers):
            raise Error(
                "it reads a tensor that is neither its input nor the output of a layer that is still there. "
                "Replace, or call, the block around it instead."
            )
        return [self._numbers[number] for number in numbers]
