"""How a program's output is made, behind the instructions that only rearrange it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gpuconv.program.program import Instruction
from gpuconv.program.recording import Recorder

_REARRANGING = {
    *("all_samples", "as_matrix", "channels", "flatten", "identity", "permute"),
    *("reshape", "squeeze", "transpose", "unsqueeze"),
}


def trail(instructions: Sequence[Instruction], number: int) -> list[int]:
    """The value, and those that it was rearranged from. The last is the one that was computed."""
    numbers = [number]
    while instructions[numbers[-1]].primitive in _REARRANGING:
        numbers.append(instructions[numbers[-1]].inputs[0])
    return numbers


def computed_by(instructions: Sequence[Instruction], number: int) -> str:
    """The primitive, or its function or operation."""
    made = instructions[trail(instructions, number)[-1]]
    return str(made.attributes.get("function") or made.attributes.get("operation") or made.primitive)


def without_softmax(recorder: Recorder, output: int) -> int | None:
    """What the output would be without the softmax over its classes that it ends in, if it does."""
    instructions = recorder.instructions
    *later, last = trail(instructions, output)
    made, kind = instructions[last], computed_by(instructions, last)
    if kind == "softmax" and not made.attributes.get("logarithm"):
        [scores] = made.inputs
        value = recorder.value(last)
        value = value if value.axes else value.inputs[0]
        spanned = value.shape[value.axes[0]]
    elif kind == "divide" and [computed_by(instructions, x) for x in made.inputs] == ["exp", "sum"]:
        # Some exporters spell it out as exp(x) / sum(exp(x)).
        powers, total = (trail(instructions, x)[-1] for x in made.inputs)
        if trail(instructions, instructions[total].inputs[0])[-1] != powers:
            return None
        [scores] = instructions[powers].inputs
        spanned = _count(recorder, powers) // _count(recorder, total)
    else:
        return None
    result = recorder.value(output)
    if (
        result.rank < 2
        or spanned != result.shape[result.channels]
        or recorder.value(scores).shape != recorder.value(last).shape
    ):
        return None
    for number in reversed(later):
        scores = recorder.apply(
            replace(instructions[number], inputs=(scores, *instructions[number].inputs[1:]))
        )
    return scores


def _count(recorder: Recorder, number: int) -> int:
    return math.prod(recorder.value(number).shape)
