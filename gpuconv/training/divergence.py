"""Finding the first layer that went non-finite.

The host hears of a failed batch many steps late. The device has by then kept a copy of that batch and has
updated no weight since (see ops/halting.py), so the batch can be run again with every tensor looked at.
"""

import math
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuconv.compiler import Plan, Step
from gpuconv.compiler.fusion import prune
from gpuconv.errors import OutOfMemoryError
from gpuconv.graph import Array, Node, Tensor
from gpuconv.nn.samples import Samples
from gpuconv.ops.halting import LARGEST_STATISTIC
from gpuconv.training.bundles import bundles

if TYPE_CHECKING:
    from gpuconv.training.program import Program

_WATCHED_BYTES = 128 << 20
_LARGEST_HALF = 65504
# No pixel format goes so high, so an input that does is more likely at fault than the learning rate.
_SUSPECT_INPUT = 1e6

_BAD_GRADIENTS = "the gradients stopped being finite"
_BAD_STATISTICS = "is the first whose batch statistics are out of range"
_USUAL_REMEDY = "Lower the learning rate, or scale the input with nn.Normalize."


class Attempt(NamedTuple):
    """A batch that has been queued."""

    program: weakref.ref["Program"]
    """Weak, so that metrics which a user keeps hold no plan."""
    step: Step
    divisors: Mapping[Tensor, Array]
    moment: str
    """Its place in the run, as in "at step 12"."""


def explain(attempt: Attempt, loss: float) -> str:
    """The message for a batch that failed. Only what running it again shows is blamed."""
    symptom = _BAD_GRADIENTS if math.isfinite(loss) else f"the loss became {loss}"
    cause, remedy = "", _USUAL_REMEDY
    if program := attempt.program():
        batch = {feed.packed: copy.read() for feed, copy in program.objective.impounded.items()}
        with suppress(OutOfMemoryError):
            cause = _cause(program, attempt.step, {**batch, **attempt.divisors}, math.isfinite(loss))
        if cause.endswith(_BAD_STATISTICS) and math.isfinite(loss):
            symptom = "batch norm overflowed"
        remedy = _suspect_input(program) or remedy
    return f"{symptom} {attempt.moment}{cause and ': '}{cause}. {remedy}"


def _cause(program: "Program", step: Step, uploads: Mapping[Tensor, Samples], in_gradients: bool) -> str:
    objective = program.objective
    forward = set(prune(objective.graph.nodes, [objective.loss, *objective.statistics], assign=False))
    ends = [objective.loss, *objective.statistics, *(program.gradients.values() if in_gradients else ())]
    makers = {
        x: node
        for node in prune(objective.graph.nodes, ends, assign=False)
        for x in node.outputs
        if x is node.output or x in objective.statistics
    }
    for tensor, values in read_tensors(program, list(makers), step, uploads):
        node = makers[tensor]
        if tensor in objective.statistics and not (np.abs(values) < LARGEST_STATISTIC).all():
            return f"layer '{node.layer}' {_BAD_STATISTICS}"
        if not np.isfinite(values).all():
            return _fault_of(node, node in forward)
        if program.is_mixed and values.ndim == 4 and np.abs(values).max() > _LARGEST_HALF:
            return (
                f"layer '{node.layer}' is the first to pass {_LARGEST_HALF:,}, the limit of mixed precision"
            )
    return ""


def _fault_of(node: Node, is_forward: bool) -> str:
    if not is_forward:
        return f"layer '{node.layer}' is the first, going backward, to give NaN or infinity"
    if any(x.state and not np.isfinite(x.state.read()).all() for x in node.inputs):
        return f"the weights of layer '{node.layer}' already held NaN or infinity"
    if node.layer == "loss":
        return "the model's output is finite, but the loss of it is not"
    return f"layer '{node.layer}' is the first to give NaN or infinity"


def read_tensors(
    program: "Program", tensors: Sequence[Tensor], step: Step, uploads: Mapping[Tensor, Samples]
) -> Iterator[tuple[Tensor, Array]]:
    """A few at a time, because the device may have little room beside the step's own plan."""
    for bundle in bundles(tensors, lambda x: x.nbytes, _WATCHED_BYTES):
        plan = Plan(program.objective.graph, bundle, program.device)
        plan.run(step, uploads)
        yield from ((x, plan.read(x)) for x in bundle)
        del plan


def _suspect_input(program: "Program") -> str | None:
    objective = program.objective
    names = [*"x" * len(objective.input_shapes), "y"]
    for name, form, copy in zip(names, objective.forms, objective.impounded.values(), strict=True):
        if not form.is_bytes and (peak := np.abs(copy.read()).max()) > _SUSPECT_INPUT:
            return f"That batch's {name} holds a value of size {peak:.3g}: repair or scale the data."
    return None
